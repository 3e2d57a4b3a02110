"""The joints between the parts, which `lint-imports` cannot see."""

import ast
import inspect
from graphlib import TopologicalSorter
from pathlib import Path
from unittest.mock import patch

import pytest
import typer
from msgspec.structs import replace

import dsguard
from dsguard.checking.fingerprints import identities
from dsguard.core.report import Severity
from dsguard.formats import FORMATS
from dsguard.rules import RULES
from dsguard.rules.context import rule
from dsguard.rules.fixes import remove
from dsguard.trainers import TRAINERS
from tests import builders as b
from tests.cli.support import app
from tests.inspecting import inspect_dataset

PACKAGE = Path(dsguard.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def nodes_of(module, kind):
    return [node for node in ast.walk(ast.parse(MODULES[module].read_bytes())) if isinstance(node, kind)]


def imported_by(module):
    """Inside functions and for type checking too."""
    names = {alias.name for node in nodes_of(module, ast.Import) for alias in node.names}
    for node in nodes_of(module, ast.ImportFrom):
        source = ".".join(filter(None, [module.rpartition(".")[0] if node.level else "", node.module]))
        names |= {whole if (whole := f"{source}.{alias.name}") in MODULES else source for alias in node.names}
    return names & MODULES.keys()


def test_imports_have_no_cycle():
    order = list(TopologicalSorter({module: imported_by(module) for module in MODULES}).static_order())
    assert order.index("dsguard.core.dataset") < order.index("dsguard.cli.check")


def test_only_the_command_line_imports_the_top_package():
    assert {module.split(".")[1] for module in MODULES if "dsguard" in imported_by(module)} == {"cli"}


def test_only_formats_and_trainers_spell_their_names():
    def spellers(names):
        return {module for module in MODULES if any(node.value in names for node in nodes_of(module, ast.Constant))}

    assert {module.split(".")[1] for module in spellers(list(FORMATS))} == {"formats"}
    package_names = {"torchvision"}  # the smoke stage looks for the package
    # The probe knows a head by its package, and runs where dsguard's tables cannot be imported.
    modules = spellers(list(TRAINERS.keys() - package_names)) - {"dsguard.smoke.probe.heads"}
    assert {module.split(".")[1] for module in modules} == {"trainers"}


@pytest.mark.parametrize(
    ("command", "function", "only_in_python"),
    [
        ("check", dsguard.check, set()),
        ("smoke", dsguard.smoke_train, set()),
        ("audit", dsguard.audit, set()),
        ("fix", dsguard.fix, set()),
        ("stats", dsguard.stats, set()),
        ("merge", dsguard.merge, set()),
        ("split", dsguard.split, set()),
        ("diff", dsguard.diff, set()),
        ("convert", dsguard.convert, {"to"}),  # an argument on the command line
    ],
)
def test_keywords_are_the_flags(command, function, only_in_python):
    parameters = typer.main.get_command(app).commands[command].params
    flags = {each.name: each.default for each in parameters if each.opts[0].startswith("--")}
    keywords = {name: each.default for name, each in inspect.signature(function).parameters.items()}
    keywords = {name: keywords[name] for name in function.__kwdefaults__ if name not in {"progress", "command"}}
    flags = {name: default for name, default in flags.items() if name not in {"output", "no_config", "no_baseline"}}
    assert flags | {"config": True} == {name: keywords[name] for name in keywords.keys() - only_in_python}


def test_rewording_changes_no_fingerprint(tmp_path):
    b.build("kitti", tmp_path, b.kitti(box=(130, 63, 93, 96)), b.line(b.KITTI, 1, "car 0 0\n"))
    inspection = inspect_dataset(tmp_path)
    found = [each.found for each in inspection.violations]
    assert {each.key is None for each in found} == {True, False}
    for each in found:
        reworded = replace(each, message="new", hint="new")
        assert identities(inspection.context, reworded) == identities(inspection.context, each)


def test_a_new_rule_is_one_function(tmp_path, monkeypatch):

    @rule("wide-box", Severity.ERROR, "{box is|boxes are} wide", fix=remove)
    def wide_box(context):
        """A box is over 100 px wide.

        It is a test.

        Fix: Remove it.
        """
        yield wide_box.annotations(context.boxes.stated_width > 100, "{who} is at {box}")

    monkeypatch.setitem(RULES, wide_box.name, wide_box)
    b.build("kitti", tmp_path / "data", b.kitti(box=(10, 63, 130, 96)))
    [finding] = dsguard.check(tmp_path / "data").findings
    assert (finding.rule, finding.place, finding.hint) == ("wide-box", f"{b.KITTI}:2", "Remove it.")
    fixed = dsguard.fix(tmp_path / "data", tmp_path / "out", unsafe=True)
    assert (fixed.changes, fixed.findings, fixed.dataset.annotations) == ({"wide-box": 1}, [], 15)


def test_a_new_format_is_one_declaration(tmp_path):
    b.build("kitti", tmp_path / "data", b.kitti(box=(130, 63, 93, 96)))
    with patch.dict(FORMATS, {"twin": replace(FORMATS["kitti"], name="twin")}, clear=True):
        fixed = dsguard.fix(tmp_path / "data", tmp_path / "out")
    assert (fixed.dataset.format, fixed.changes, fixed.findings) == ("twin", {"inverted-box": 1}, [])
