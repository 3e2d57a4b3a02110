"""The README's commands, run as a reader would type them, and the links between the pages."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer

from tests import builders as b
from tests.cli.support import app
from tests.trainers.configs import MMDET

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")
COMMANDS = [
    line.partition("  #")[0].strip()
    for block in re.findall(r"```sh\n(.*?)```", README, re.DOTALL)
    for line in block.splitlines()
]
TRAIN = """
import sys, pathlib, torch
assert next(pathlib.Path(sys.argv[2]).rglob("*.txt")).read_text()
layer = torch.nn.Linear(2, 1)
for _ in range(20):
    layer(torch.ones(2)).sum().backward()
"""


def starting_with(word):
    return [command for command in COMMANDS if command.split()[0] == word]


@pytest.fixture
def shell(tmp_path):
    shutil.copytree(ROOT / "sample_data/sound/kitti", tmp_path / "data")
    for copy in ("more", "yesterday"):
        (tmp_path / copy).symlink_to("data")
    b.build("coco", tmp_path / "coco")
    b.put(tmp_path / "my_config.py", MMDET.text.format(**MMDET.defaults | {"root": "coco/"}))
    b.put(tmp_path / "train.py", TRAIN)
    b.put(tmp_path / "crash.log", "AssertionError: All bounding boxes should have positive height and width.")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(command):
        done = subprocess.run(command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        return done.stdout

    return run


def test_every_command_is_of_a_kind_that_is_tried_below():
    assert {command.split()[0] for command in COMMANDS} == {"dsguard", "make", "pip"}


@pytest.mark.parametrize("command", [each for each in starting_with("dsguard") if " audit " not in each])
def test_dsguard_commands(command, shell):
    """tests/evidence runs the audit, which downloads its model."""
    if " smoke " in command and not importlib.util.find_spec("torch"):
        pytest.skip("needs the [smoke] extra")
    assert shell(command)


def test_the_guide_and_the_reference_name_real_commands_and_options():
    commands, guide = typer.main.get_command(app).commands, (ROOT / "docs/guide.md").read_text(encoding="utf-8")
    for line in [*re.findall(r"^dsguard [^>\n]*", guide, re.MULTILINE), *starting_with("dsguard")]:
        _, name, *words = line.split()
        assert not commands[name].make_context(name, words).args, line
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `(\w+)[ `]", reference.partition("## Options")[0], re.MULTILINE)) == commands.keys()
    assert [each.opts[0] for each in commands["check"].params[1:] if each.opts[0][2:] not in reference] == []


def test_the_python_example(shell, tmp_path):
    [example] = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    b.put(tmp_path / "example.py", example)
    assert shell("python example.py") == ""


@pytest.mark.parametrize("command", starting_with("make"))
def test_make_targets_exist(command):
    """CI runs one of them for real."""
    assert subprocess.run([*command.split(), "--dry-run"], cwd=ROOT, capture_output=True).returncode == 0


def test_the_extras_exist():
    named = {extra for names in re.findall(r"\[(.*)\]", "\n".join(starting_with("pip"))) for extra in names.split(",")}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert set() < named <= project["optional-dependencies"].keys()


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`(?!\])", "", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], path
