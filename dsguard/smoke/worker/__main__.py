"""Run by path, so that the workers use the very dsguard that started them, installed or not."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    package = Path(__file__).parents[2]
    installed = find_spec("dsguard")
    if installed is None or installed.origin != str(package / "__init__.py"):
        sys.path.insert(0, str(package.parent))
    import_module("dsguard.smoke.worker.launcher").launch(Path(sys.argv[1]))
