"""`dsguard explain LOG`."""

import json
import re
import textwrap
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from dsguard.rules import RULES
from dsguard.smoke.diagnosis.causes import CAUSES
from dsguard.smoke.diagnosis.causes.signs import SIGNS
from dsguard.smoke.diagnosis.failure import classify
from dsguard.smoke.explain import explain_log
from dsguard.smoke.probe.status import Frame, Incident
from tests.cli.support import app

MESSAGES, FAILING_LINES = (
    [line.split("\t") for line in Path(__file__).with_name(name).read_text().splitlines()]
    for name in ("messages.tsv", "failing_lines.tsv")
)
LOG = """epoch 1, loss 0.31
Traceback (most recent call last):
  File "/home/ada/train.py", line 31, in main
    loss = model(images)
  File "/opt/lib/python3.11/site-packages/torch/nn/modules/module.py", line 1750, in _call_impl
    return forward_call(*args, **kwargs)
{}
"""


def cut(text, width):
    return [line[start : start + width] for line in text.splitlines() for start in range(0, len(line), width)]


MANGLINGS = {
    "as printed": lambda log: log,
    "cut at a terminal's edge": lambda log: "\r\n".join(cut(log, 23)),
    "on one line": lambda log: log.replace("\n", " "),
    "quoted in a mail": lambda log: textwrap.indent(textwrap.fill(log, 30), "> "),
    "from a rank, in colour": lambda log: "".join(f"[rank1]: \x1b[31m{part}\x1b[0m\n" for part in cut(log, 40)),
    "in a box": lambda log: "\n".join(f"│ {part:30} │" for part in cut(log, 30)),
    "stored as JSON": lambda log: json.dumps({"log": textwrap.fill(log, 30)}),
}


def causes_in(log):
    return [cause.cause for cause in explain_log(log.encode()).causes]


@pytest.mark.parametrize("mangling", MANGLINGS)
def test_messages_are_known_however_they_were_pasted(mangling):
    found = [[causes_in(MANGLINGS[mangling](LOG.format(message)))[0], message] for _, message in MESSAGES]
    assert found == MESSAGES


def test_every_cause_with_a_message_is_tested_and_every_cause_is_documented():
    assert {cause.name for cause in CAUSES if cause.specific or cause.usual} == {cause for cause, _ in MESSAGES}
    page = (Path(__file__).parents[2] / "docs/crashes.md").read_text()
    assert {cause.name for cause in CAUSES} == set(re.findall(r"^\| `([a-z-]+)` \|", page, re.MULTILINE))


def test_the_table_names_causes_and_rules_that_exist():
    assert {name for sign in SIGNS for name in sign.causes.split()} <= {cause.name for cause in CAUSES}
    assert {name for each in (*CAUSES, *SIGNS) for name in each.rules} <= {*RULES, "task-mismatch"}


def verdict(log):
    first = explain_log(log.encode()).causes[0]
    return f"{'likely' if first.confident else 'possible'}[{first.cause}]" if first.evidence else first.cause


def traceback(function, code, error):
    return LOG.format(f'  File "/opt/site-packages/library/module.py", line 7, in {function}\n    {code}\n{error}')


@pytest.mark.parametrize("mangling", ["as printed", "on one line"])
def test_a_vague_error_is_read_with_its_failing_line(mangling):
    assert [[verdict(MANGLINGS[mangling](traceback(*row[1:]))), *row[1:]] for row in FAILING_LINES] == FAILING_LINES


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("AttributeError: 'NoneType' object has no attribute 'size'", "unknown"),
        ("KeyError: 'c'", "unknown"),
        ("Segmentation fault", "possible[killed]"),
        ("RuntimeError: CUDA error: device-side assert triggered", "possible[label-out-of-range]"),
        ("IndexError: index 4 is out of bounds for dimension 1 with size 4", "possible[label-out-of-range]"),
        ("IndexError: Target 4 is out of bounds.", "likely[label-out-of-range]"),
        (
            "thread: [1,0,0] Assertion `t >= 0 && t < n_classes` failed.\n"
            + LOG.format("RuntimeError: CUDA error: device-side assert triggered"),
            "likely[label-out-of-range]",
        ),
        (
            "ValueError: Cannot create a polygon from 4 coordinates.\n\n"
            "The above exception was the direct cause of the following exception:\n\n"
            "ValueError: Failed to use mask_format=='polygon' from the given annotations!",
            "likely[bad-polygon]",
        ),
        (
            LOG.format("KeyError: 'area'") + LOG.format("torch.distributed.elastic.errors.ChildFailedError:"),
            "likely[missing-field]",
        ),
    ],
)
def test_only_a_message_with_one_meaning_is_likely(log, expected):
    assert verdict(log) == expected


@pytest.mark.parametrize(("error", "first"), [("KeyError: 'lr'", "unknown"), ("KeyError: 'area'", "missing-field")])
def test_a_warning_stays_behind_the_error_that_ended_the_run(error, first):
    causes = explain_log(f"image.so: undefined symbol: _ZN2at\n{LOG.format(error)}".encode()).causes
    assert [(cause.cause, cause.earlier) for cause in causes] == [(first, False), ("broken-extension", True)]
    assert not causes[1].confident


def test_a_task_mismatch_carries_its_task():
    logs = [f"AttributeError: Cannot find field 'gt_{kind}' in the given Instances!" for kind in ("masks", "keypoints")]
    assert [explain_log(log.encode()).causes[0].task for log in logs] == ["segment", "keypoints"]


@pytest.mark.parametrize(
    ("code", "error", "cause"),
    [
        ("label = self.cat2label[name]", "KeyError: 'widget'", "unlisted-class"),
        (
            "masks = instances.gt_masks",
            "AttributeError: Cannot find field 'gt_masks' in the given Instances!",
            "task-mismatch",
        ),
        ("height, width = img.shape", "AttributeError: 'NoneType' object has no attribute 'shape'", "unknown"),
    ],
)
def test_the_smoke_stage_reads_the_failing_line_and_takes_only_a_sure_sign(tmp_path, code, error, cause):
    (tmp_path / "loader.py").write_text(code)
    incident = Incident(error, frames=[Frame(str(tmp_path / "loader.py"), 1, "load")])
    assert classify(incident, None, SimpleNamespace(log="", processes=[])).cause.name == cause


@pytest.mark.parametrize("piece", ["a", " ", "[", "/a.py", 'File "', "KeyError: ", "] Assertion `", "--> 1 \n", "\n"])
def test_a_long_repetitive_log_is_read_quickly(piece):
    log, start = piece * (100_000 // len(piece)) + LOG.format("RuntimeError: CUDA out of memory."), time.process_time()
    assert verdict(log) == "likely[out-of-memory]"
    assert time.process_time() - start < 3


@pytest.mark.parametrize(
    ("log", "causes"),
    [
        (
            "syncbn.so: undefined symbol: _ZN2at\nargument 'input' (position 1) must be Tensor, not NoneType",
            ["none-output", "broken-extension"],
        ),
        ("CUDA out of memory.\nRuntimeError: Connection reset by peer", ["out-of-memory", "rank-desync"]),
        (
            "IndexPutBackward0 returned an invalid gradient at index 1",
            ["backward-shape-mismatch", "label-out-of-range"],
        ),
        ("iter 20 loss_cls: nan, lr: 0.01", ["non-finite-loss"]),
        ("epoch 3\nKilled\n$ ", ["killed"]),
        ("image.so: undefined symbol: _ZN2at\nepoch 3\nKilled\n", ["killed", "broken-extension"]),
        ("Killed the loss: inference was skilled", ["unknown"]),
        ("ZeroDivisionError: division by zero", ["unknown"]),
        ("", ["unknown"]),
    ],
)
def test_the_likeliest_cause_comes_first(log, causes):
    assert causes_in(log) == causes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_file_in_any_encoding(tmp_path, encoding):
    (tmp_path / "log").write_bytes(LOG.format("IndexError: Target 4 is out of bounds. é").encode(encoding))
    answer = json.loads(CliRunner().invoke(app, ["explain", str(tmp_path / "log"), "--output", "json"]).stdout)
    assert (answer["causes"][0]["cause"], answer["source"]) == ("label-out-of-range", "/home/ada/train.py:31")


@pytest.mark.parametrize("arguments", [[], ["-"]])
def test_standard_input_as_text(arguments):
    done = CliRunner().invoke(app, ["explain", *arguments], input=LOG.format("KeyError: 'area'"))
    assert (done.exit_code, done.stdout.split()[0]) == (0, "likely[missing-field]")
    assert "confirm: dsguard check DATA" in done.stdout


def test_a_log_that_cannot_be_read(tmp_path):
    done = CliRunner().invoke(app, ["explain", str(tmp_path)])
    assert (done.exit_code, done.stderr) == (2, f"error: cannot read the log {tmp_path}: is a directory\n")
