"""The commands that a report suggests, whole: with the dataset's path, a new folder, and the user's own flags."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

from dsguard.core.files import without_archive_suffix
from dsguard.core.report import Report

DECISIONS_FILE = "decisions.json"
_READING = ("images", "labels_only", "voc_origin", "encoding", "box_layout", "config")
_JUDGING = ("format", "classes", "map", "drop_unlisted", "target", "train_size", "num_classes", "select", "ignore")
_TRAINING = ("task", "trainer_config")
_AUDITING = ("predictions", "embedder", "min_score", "device", "baseline", "decisions")


def as_argument(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path


class Invocation(NamedTuple):
    path: str | None
    options: Mapping[str, Any]
    """As the command line gave them."""

    def _flags(self, names: Sequence[str]) -> Iterator[str]:
        for name in names:
            flag, value = name.replace("_", "-"), self.options.get(name)
            if isinstance(value, bool):
                yield f"--{'' if value else 'no-'}{flag}"
            elif value is not None and (name, value) not in (("format", "auto"), ("device", "auto")):
                yield from chain.from_iterable(
                    (f"--{flag}", str(v)) for v in (value if isinstance(value, list) else [value])
                )
        yield from ["--no-config"] if self.options.get("no_config") and "config" in names else ()

    def _new_name(self, root: str | None, ending: str, suffix: str = "") -> str:
        """In the working directory, or beside the dataset if that would put it inside."""
        source = os.path.realpath(root or self.path or ".")
        folder = os.path.relpath(os.path.dirname(source)) if Path.cwd().is_relative_to(source) else ""
        name = re.sub(r"[^\w.-]+", "-", without_archive_suffix(os.path.basename(source))).lstrip("-.") or "dataset"
        names = (os.path.join(folder, f"{name}-{ending}{f'-{n}' if n > 1 else ''}{suffix}") for n in count(1))
        return next(each for each in names if not os.path.lexists(each))

    def _command(self, report: Report, *words: str, ending: str, flags: Sequence[str]) -> str:
        path = (
            self.path
            if self.path and not (words[0] == "convert" and self.path.endswith(".py"))
            else os.path.relpath(report.root or ".")
        )
        return shlex.join(["dsguard", *words, as_argument(path), self._new_name(report.root, ending), *flags])

    def again(self, command: str) -> str:
        """On the same dataset, without the options."""
        return shlex.join(["dsguard", command, as_argument(self.path or ".")])

    def fix(self, report: Report) -> str:
        """What is found depends on the flags, so `fix` needs the same ones."""
        return self._command(
            report, "fix", ending="fixed", flags=list(self._flags([*_READING, *_JUDGING, *_TRAINING, "decisions"]))
        )

    def reviewing(self, report: Report) -> list[str]:
        """The way from an audit's suspicions to a repaired copy."""
        flags = list(self._flags([*_READING, *_JUDGING, *_TRAINING]))
        fix = self._command(report, "fix", ending="fixed", flags=[*flags, "--decisions", DECISIONS_FILE])
        page = self._new_name(report.root, "review", ".html")
        audit = shlex.join([*flags, *self._flags(_AUDITING), "--html", page])
        return [
            f"Open {self.options['html']} to see the suspects, and mark each apply or keep"
            if self.options.get("html")
            else f"`{self.again('audit')} {audit}` draws the suspects, to mark each apply or keep",
            f"`{fix}` then applies the marks that the page saves",
        ]

    def rewriting(self, report: Report) -> str | None:
        if report.rewriting is None:
            return None
        own, flags = report.dataset.format, [*report.rewriting, *self._flags(_READING)]
        return (
            f"`{self._command(report, 'convert', own, own, ending='standard', flags=flags)}` writes the standard syntax"
        )
