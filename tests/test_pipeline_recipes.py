"""The recipes in docs/pipelines.md, run from their own text."""

import json
import os
import re
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path
from unittest.mock import Mock

import pytest
import yaml

import dsguard
from tests import builders as b

ROOT = Path(__file__).parent.parent
INVERTED = b.kitti(box=(130, 63, 93, 96))
STAND_INS = {
    "dsguard": f'exec "{sys.executable}" -m dsguard "$@"',
    "pip": "",
    "srun": "touch trained",
    "python": "touch trained",
    # A job's id is its exit status, so `afterok:0` follows only a job that passed.
    "sbatch": 'case $* in *--wrap*) for job; do :; done; sh -c "$job" >&2; echo $?;; *afterok:0*) touch trained;; esac',
}

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the recipes are for a POSIX shell")


def recipe(heading):
    page = (ROOT / "docs/pipelines.md").read_text(encoding="utf-8")
    return re.search(rf"^## {heading}\n.*?^```\w+\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[1]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name, script in STAND_INS.items():
        b.put(tmp_path / "bin" / name, f"#!/bin/sh\n{script}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.chdir(b.build("kitti", tmp_path / "project/data").parent)
    return tmp_path / "project"


def shell(script):
    return subprocess.run(["bash", "-c", script], capture_output=True, encoding="utf-8")


def in_turn(commands):
    """As DVC and the CI runners do: up to the first that fails."""
    return " && ".join(commands)


def test_training_script(project, monkeypatch):
    torch = Mock()
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setitem(sys.modules, "torch.distributed", torch.distributed)
    exec(recipe("In a training script"), {})
    INVERTED(project / "data")
    with pytest.raises(dsguard.DatasetError, match=f"{b.KITTI}:2"):
        exec(recipe("In a training script"), {})
    torch.distributed.init_process_group.assert_called_once()


def dvc_commands():
    check, train = yaml.safe_load(recipe("As a DVC stage"))["stages"].values()
    assert set(check["outs"]) <= set(train["deps"])
    return in_turn([*check["cmd"], f"test -f {check['outs'][0]}", train["cmd"]])


@pytest.mark.parametrize(
    "script",
    [lambda: recipe("In a shell or Slurm job"), lambda: recipe("In a Slurm job of its own"), dvc_commands],
    ids=["job", "jobs", "dvc"],
)
def test_training_starts_only_after_a_pass(script, project, tmp_path):
    INVERTED(project / "data")
    done = shell(script())
    assert ("error[inverted-box]" in done.stdout + done.stderr, (project / "trained").exists()) == (True, False)
    b.put(tmp_path / "bin/dsguard", "#!/bin/sh\nexit 0\n")
    assert (shell(script()).returncode, (project / "trained").exists()) == (0, True)


def test_github_actions(project):
    INVERTED(project / "data")
    steps = yaml.safe_load(recipe("In GitHub Actions"))["jobs"]["check"]["steps"]
    done = shell(in_turn(step["run"] for step in steps if "run" in step))
    assert (done.returncode, f",file=data/{b.KITTI},line=2::" in done.stdout) == (1, True)


def test_code_scanning(project):
    INVERTED(project / "data")
    check, upload = yaml.safe_load(recipe("In GitHub's code scanning"))
    assert shell(check["run"]).returncode == 1
    [result] = json.loads((project / upload["with"]["sarif_file"]).read_bytes())["runs"][0]["results"]
    assert result["ruleId"] == "inverted-box"


def test_gitlab(project):
    INVERTED(project / "data")
    job = yaml.safe_load(recipe("In GitLab CI"))["dataset"]
    assert shell(in_turn(job["script"])).returncode == 1
    assert ET.parse(project / job["artifacts"]["reports"]["junit"]).getroot().get("failures") == "1"


def test_baseline(project):
    INVERTED(project / "data")
    done = shell(recipe("Baselines"))
    assert (done.returncode, "(1 known)" in done.stdout) == (0, True)


def test_pre_commit(project, tmp_path, monkeypatch):
    """The hook is the published one, less the minutes that installing it would take."""
    for variable in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "hooks"))
    [published] = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    [chosen] = yaml.safe_load(recipe("With pre-commit"))["repos"][0]["hooks"]
    assert (chosen["id"], published["language"]) == (published["id"], "python")
    hook = published | chosen | {"language": "system"}
    b.put(project / ".pre-commit-config.yaml", {"repos": [{"repo": "local", "hooks": [hook]}]})
    INVERTED(project / "data")
    done = shell(f'git init -q && git add -A && "{sys.executable}" -m pre_commit run')
    assert (done.returncode, done.stdout.count("error[inverted-box]")) == (1, 1)
