"""Run by path, so that the workers use the very dsguard that started them, installed or not."""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 8):  # noqa: UP036
        sys.exit("it is " + sys.version.split()[0])
    import os
    from importlib import import_module, util

    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [folder for folder in sys.path if folder != here]  # its modules would hide those of a user's model
    package = os.path.dirname(os.path.dirname(here))
    spec = util.spec_from_file_location("dsguard", os.path.join(package, "__init__.py"))
    assert spec is not None
    assert spec.loader is not None
    # Not by adding its folder to the path: that may be another interpreter's site-packages.
    sys.modules["dsguard"] = util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["dsguard"])
    if sys.argv[1] == "--decode":
        import_module("dsguard.smoke.worker.decoding").serve()
    else:
        import_module("dsguard.smoke.worker.launcher").launch(sys.argv[1])
