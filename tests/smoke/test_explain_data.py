"""`dsguard explain LOG --data PATH`."""

import json
import shlex

import pytest
from typer.testing import CliRunner

from tests import builders as b
from tests.cli.support import app
from tests.smoke.test_explain import traceback
from tests.test_schemas import validator

QUICK = ["--jobs", "1", "--no-cache", "--no-config"]


def explain(log, data, *flags):
    return CliRunner().invoke(app, ["explain", "--data", str(data), *QUICK, *flags], input=log)


def answer(log, data, *flags):
    document = json.loads(explain(log, data, "--output", "json", *flags).stdout)
    validator("explanation").validate(document)
    return document


def test_the_record_that_the_log_names_comes_first_and_the_command_runs(tmp_path):
    data = b.build("coco", tmp_path / "my data")
    for number in range(5):
        (data / f"images/train/img_00{number}.jpg").unlink()
    log = "FileNotFoundError: [Errno 2] No such file or directory: '/content/img_004.jpg'"
    [cause] = answer(log, data)["causes"]
    first = cause["check"]["records"][0]
    assert (cause["check"]["count"], first["pointer"], first["named_in_log"]) == (5, "/images/4", True)
    assert f"{b.JSON}#/images/4" in explain(log, data).stdout
    done = CliRunner().invoke(app, shlex.split(cause["confirm"])[1:] + QUICK[:3])
    assert (done.exit_code, "error[missing-image]" in done.stdout) == (1, True)


def test_a_confirmed_cause_moves_ahead(tmp_path):
    b.build("coco", tmp_path, lambda root: b.put(root / b.JPEG, "not an image"))
    log = traceback("pull_item", "h, w, c = img.shape", "AttributeError: 'NoneType' object has no attribute 'shape'")
    found = [(cause["cause"], cause["check"]["confirmed"]) for cause in answer(log, tmp_path)["causes"]]
    assert found == [("corrupt-image", True), ("missing-image", False)]


def test_a_class_that_the_log_names_is_found_without_a_list(tmp_path):
    b.build("voc", tmp_path, lambda root: b.put(root / b.XML, b.voc_file(3).replace(">car<", ">Widget<")))
    [cause] = answer(traceback("parse", "label = self.cat2label[name]", "KeyError: 'widget'"), tmp_path)["causes"]
    assert [(record["file"], record["named_in_log"]) for record in cause["check"]["records"]] == [(b.XML, True)]


def test_the_lack_of_another_field_confirms_nothing(tmp_path):
    b.build("coco", tmp_path, b.edit_json(lambda document: document["annotations"][7].pop("iscrowd")))
    checks = [answer(f"KeyError: '{key}'", tmp_path)["causes"][0]["check"] for key in ("area", "iscrowd")]
    assert [check["confirmed"] for check in checks] == [False, True]


def test_it_says_what_was_not_checked(tmp_path):
    log = "AssertionError: A prediction has class=62, but the dataset only has 3 classes"
    text = explain(log, b.build("coco", tmp_path)).stdout
    assert "not confirmed" in text
    assert "pass --num-classes" in text
    assert answer(log, tmp_path, "--num-classes", "80")["causes"][0]["check"]["confirmed"]


@pytest.mark.parametrize(
    ("flags", "taken"), [([], "--target mmdet --num-classes 80"), (["--target", "yolox"], "--num-classes 80")]
)
def test_the_log_gives_the_trainer_and_the_head(tmp_path, flags, taken):
    log = 'File "/opt/site-packages/mmdet/utils.py", line 1, in _check_head\nAssertionError: The `num_classes` (80) in '
    log += "Shared2FCBBoxHead of FasterRCNN does not matches the length of `CLASSES` 3) in CocoDataset"
    document = answer(log, b.build("coco", tmp_path), *flags)
    assert (document["data"]["flags_from_log"], document["causes"][0]["check"]["confirmed"]) == (taken.split(), True)


def test_a_fault_of_the_model_gets_a_whole_command(tmp_path):
    log = "ValueError: Expected more than 1 value per channel when training"
    [cause] = answer(log, b.build("coco", tmp_path))["causes"]
    assert shlex.split(cause["confirm"]) == ["dsguard", "smoke", str(tmp_path), "--no-config"]
    assert (cause["check"]["rules"], len(cause["check"]["not_checked"])) == ([], 1)


def test_the_cause_gives_the_task(tmp_path):
    document = answer("AttributeError: Cannot find field 'gt_masks' in the given Instances!", b.build("coco", tmp_path))
    assert document["data"]["flags_from_log"] == ["--task", "segment"]
    assert document["causes"][0]["check"]["records"][0]["rule"] == "task-mismatch"


def test_a_bad_path(tmp_path):
    done = explain("", tmp_path / "absent")
    assert (done.exit_code, done.stdout, "absent" in done.stderr) == (2, "", True)


def test_a_flag_of_the_check_needs_data():
    done = CliRunner().invoke(app, ["explain", "--num-classes", "3"], input="")
    assert (done.exit_code, done.stderr) == (2, "error: --num-classes needs --data\n")
