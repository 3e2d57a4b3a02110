"""`dsguard explain LOG`."""

import json
import re
import textwrap
from pathlib import Path

import pytest
from typer.testing import CliRunner

from dsguard.cli.app import app
from dsguard.smoke.diagnosis.causes import CAUSES
from dsguard.smoke.explain import explain_log

MESSAGES = [line.split("\t") for line in Path(__file__).with_name("messages.tsv").read_text().splitlines()]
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
    assert {cause.name for cause in CAUSES if cause.specific} == {cause for cause, _ in MESSAGES}
    page = (Path(__file__).parents[2] / "docs/crashes.md").read_text()
    assert {cause.name for cause in CAUSES} == set(re.findall(r"^\| `([a-z-]+)` \|", page, re.MULTILINE))


@pytest.mark.parametrize(
    ("log", "causes"),
    [
        ("syncbn.so: undefined symbol: _ZN2at\nmust be Tensor, not NoneType", ["none-output", "broken-extension"]),
        ("CUDA out of memory.\nRuntimeError: Connection reset by peer", ["out-of-memory", "rank-desync"]),
        (
            "IndexPutBackward0 returned an invalid gradient at index 1",
            ["backward-shape-mismatch", "label-out-of-range"],
        ),
        ("iter 20 loss_cls: nan, lr: 0.01", ["non-finite-loss"]),
        ("epoch 3\nKilled\n$ ", ["killed"]),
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
