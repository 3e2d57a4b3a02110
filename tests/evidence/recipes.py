"""The commands of docs/recipes.md, and the environments in which they run."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
RECIPES = dict(re.findall(r"## (\w+)\n[^#]*?```sh\n(.*?)\n```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL))
OWN = Path(sys.executable).parent
CONDA = Path(os.environ.get("TRAINERS_ENV", ROOT / "build/trainers")).absolute() / "bin"


def environment_of(trainer):
    folders = [CONDA, OWN] if trainer in ("detectron2", "MMDetection") else [OWN]
    # With more threads, conda-forge's torch 2.1 can hang in its first backward pass.
    return os.environ | {"PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"]]), "OMP_NUM_THREADS": "1"}


def run(trainer, command):
    """The JSON report of a `dsguard smoke` command line."""
    command = command.replace("dsguard smoke", "dsguard smoke --output json")
    done = subprocess.run(
        ["bash", "-c", command], cwd=ROOT, env=environment_of(trainer), capture_output=True, text=True
    )
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)
