"""Python imports this at start-up when its folder is on PYTHONPATH. It starts the probe, then steps aside."""

import importlib
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = "_dsguard_probe"


def _start_probe() -> None:
    location = os.path.join(os.path.dirname(_HERE), "__init__.py")
    spec = importlib.util.spec_from_file_location(_PACKAGE, location)
    assert spec is not None
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    if importlib.import_module(_PACKAGE + ".status").FOLDER_VARIABLE in os.environ:
        importlib.import_module(_PACKAGE + ".session").Session()


def _run_hidden_sitecustomize() -> None:
    """Import the module of this name that Python would have found without us."""
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    ours = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__) is not None:
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, ours)


try:
    _start_probe()
finally:
    _run_hidden_sitecustomize()
