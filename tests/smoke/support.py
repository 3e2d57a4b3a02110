"""What the smoke stage's tests share."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

ZOO = Path(__file__).with_name("zoo.py")
DSGUARD = (sys.executable, "-m", "dsguard")
# As released. Tools that track findings have stored these, so add to them and change none.
FINGERPRINTS = json.loads(Path(__file__).with_name("fingerprints.json").read_bytes())


def from_zoo(name):
    return f"{ZOO}:{name}"


def blamed_line(name, file=ZOO):
    """The end of the `source` that names the line marked `# blamed: NAME`."""
    lines = enumerate(file.read_text().splitlines(), 1)
    return next(f"{file.name}:{number}" for number, text in lines if text.endswith(f"# blamed: {name}"))


def write(path, code):
    """A Python file that can import the zoo."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"import sys; sys.path.append({str(ZOO.parent)!r})\n{textwrap.dedent(code)}")
    return path


def failure(report):
    (finding,) = [finding for finding in report.findings if finding.rule == "smoke-failure"]
    return finding


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def build_broken_extension(folder):
    """A real compiled module, `fused`, that needs a symbol which nothing defines."""
    compiler = shutil.which("cc") or pytest.skip("needs a C compiler")
    source = folder / "fused.c"
    source.write_text("extern int old_torch_symbol; void *PyInit_fused(void) { return &old_torch_symbol; }")
    flags = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    library = folder / f"fused{sysconfig.get_config_var('EXT_SUFFIX')}"
    subprocess.run([compiler, "-shared", "-fPIC", *flags, source, "-o", library], check=True)
    return library
