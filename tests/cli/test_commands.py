import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from dsguard.rules import RULES
from tests import builders as b
from tests.cli.support import run


def test_sound_data_takes_two_lines(tmp_path):
    done = run("check", b.build("voc", tmp_path))
    header, verdict = done.stdout.splitlines()
    assert (done.exit_code, header) == (0, "voc · 8 images · 16 annotations · train 6, val 2")
    assert verdict.startswith("0 errors, 0 warnings in ")


def test_findings_are_grouped_with_a_few_examples(tmp_path):
    done = run("check", b.build("kitti", tmp_path, b.kitti(box=(150, 63, 170, 96))), "--classes", "car")
    lines = done.stdout.splitlines()
    assert done.exit_code == 1
    assert lines[2] == "error[unlisted-class] 11 boxes have a class that --classes does not list"
    assert lines[3] == "  train/label_2/img_000.txt:2  bicycle is not listed"
    assert lines[8] == "  … 6 more. In all: bicycle 6, person 5"
    assert "warning[box-crosses-border] 1 box reaches past the image's border" in lines
    assert lines[-1].startswith("11 errors, 1 warning")
    assert run("check", tmp_path, "--classes", "car", "--max-findings", 0).stdout.count("is not listed") == 11


def test_json_is_all_that_is_printed(tmp_path):
    done = run("check", b.build("kitti", tmp_path), "--classes", "car", "--output", "json", "--max-findings", 1)
    report = json.loads(done.stdout)
    assert (done.exit_code, report["truncated"], report["summary"]["errors"], report["smoke"]) == (1, True, 11, None)


def test_text_from_a_dataset_stays_text(tmp_path):
    name = "[red]car[/]\x1b[2J{0}:smile:"
    b.build("coco", tmp_path, b.edit_json(lambda d: d["categories"][1].update(name=name), ("train", "val")))
    assert "([red]car[/]\\x1b[2J{0}:smile:)" in run("check", tmp_path, "--classes", "person,bicycle").stdout


@pytest.mark.parametrize(
    "arguments",
    [
        ["check", "absent"],
        ["check", ""],
        ["check", ".", "--map", "Van"],
        ["check", ".", "--max-findings", "-1"],
        ["check", ".", "--baseline", "absent.json"],
        ["check", ".", "--baseline", "known.json", "--no-baseline"],
        ["convert", "kitti", "cocoo"],
        ["convert", "kitti", "coco", ".", "out", "--image-size", "big"],
    ],
)
def test_could_not_run_is_one_line_and_status_2(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(b.build("kitti", tmp_path))
    done = run(*arguments)
    assert (done.exit_code, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


@pytest.mark.parametrize("source", ["kitti", "."])
def test_plain_convert(source, tmp_path, monkeypatch):
    b.build("kitti", tmp_path / source)
    monkeypatch.chdir(tmp_path)
    done = run("convert", "kitti", "coco")
    assert done.exit_code == 0
    assert "bicycle=1, car=2, person=3" in done.stdout
    assert (tmp_path / "coco" / b.JSON).exists()


def test_refused_conversion_shows_the_findings(tmp_path):
    arguments = "convert", "auto", "coco", b.build("voc", tmp_path / "in", b.voc(box=(5, 5, 5, 5))), tmp_path / "out"
    done = run(*arguments)
    assert (done.exit_code, f"{b.XML}:7" in done.stdout, "--skip-invalid" in done.stderr) == (1, True, True)
    assert json.loads(run(*arguments, "--output", "json").stdout)["summary"]["errors"] == 1
    done = run(*arguments, "--skip-invalid", "--map", "car=vehicle,bicycle=vehicle")
    assert done.exit_code == 0
    assert f"{b.XML}:7" in done.stdout
    assert "10 boxes changed class" in done.stdout


def python(*arguments, **environment):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, env=os.environ | environment)


def test_help_imports_no_tables():
    done = python("-X", "importtime", "-m", "dsguard", "--help")
    assert "convert" in done.stdout
    assert not {"numpy", "pyarrow"} & {line.split()[-1] for line in done.stderr.splitlines()}


def test_a_terminal_without_unicode(tmp_path):
    root = b.build("voc", tmp_path, b.voc(name="自行车"))
    done = python("-m", "dsguard", "check", root, "--classes", ",".join(b.NAMES), PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.startswith("voc | 8 images | ")
    assert "\\u81ea\\u884c\\u8f66 is not listed" in done.stdout


def test_smoke_without_the_extra(tmp_path):
    script = "import sys; sys.modules['torch'] = None; from dsguard.cli import main; main()"
    assert python("-c", script, "check", b.build("voc", tmp_path)).returncode == 0
    done = python("-c", script, "check", tmp_path, "--smoke")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "pip install" in done.stderr


def test_fix_lists_its_changes_and_checks_the_copy(tmp_path):
    source = b.build("kitti", tmp_path / "in", b.kitti(box=(130, 63, 93, 96)), b.remove("val/image_2/img_006.png"))
    assert (
        f"fixed by `dsguard fix {source} in-fixed`, and 1 more with --unsafe (1 by removal)"
        in run("check", source).stdout
    )
    done = run("fix", source, "--dry-run")
    assert (done.exit_code, done.stdout.splitlines()[0]) == (1, "fix[inverted-box] corners swapped: 1")
    done = run("fix", source, tmp_path / "out", "--unsafe", "--output", "json")
    assert (done.exit_code, json.loads(done.stdout)["changes"]) == (0, {"inverted-box": 1, "missing-image": 1})


def test_the_configs_baseline_can_be_written_again(tmp_path, monkeypatch):
    monkeypatch.chdir(b.build("kitti", tmp_path, b.kitti(box=(130, 63, 93, 96))))
    b.put(tmp_path / "dsguard.toml", 'baseline = "known.json"')
    b.put(tmp_path / "known.json", "")  # as the shell leaves it for `> known.json`
    b.put(tmp_path / "known.json", run("check", ".", "--output", "json", "--no-baseline").stdout)
    done = run("check", ".")
    assert (done.exit_code, "inverted" in done.stdout, "known.json" in done.stdout) == (0, False, False)
    assert done.stdout.splitlines()[-1].startswith("0 errors, 0 warnings (1 known) in ")


def test_rules_and_their_pages():
    assert [line.split()[0] for line in run("rules").stdout.splitlines()[:-2]] == list(RULES)
    assert [page["name"] for page in json.loads(run("rules", "--output", "json").stdout)["rules"]] == list(RULES)
    page = run("explain", "degenerate-roi").stdout
    assert all(text in page for text in ("warning[degenerate-roi]", "min-side = 1", "ultralytics", "fix: "))
    done = run("explain", "emty-box")
    assert (done.exit_code, "did you mean empty-box" in done.stderr) == (2, True)


def test_the_readme_shows_real_output(monkeypatch):
    root = Path(__file__).parents[2]
    monkeypatch.chdir(root)
    command, *shown = re.search(r"```console\n(.*?)```", (root / "README.md").read_text("utf-8"), re.DOTALL)[
        1
    ].splitlines()
    assert run(*command.split()[2:]).stdout.splitlines()[:-1] == shown[:-1]
