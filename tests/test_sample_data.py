from pathlib import Path

import pytest

import dsguard
from sample_data import draw
from tests import builders as b

SAMPLES = Path(draw.__file__).parent
BROKEN = {
    "coco": {"duplicate-id": 1, "label-out-of-range": 1, "empty-box": 1, "bad-polygon": 1, "missing-image": 1},
    "kitti": {"unlisted-class": 3, "inverted-box": 1},
    "voc": {"empty-box": 1, "box-outside-image": 1, "corrupt-image": 1, "size-mismatch": 1},
    "yolo": {"label-out-of-range": 1, "wrong-box-convention": 1, "split-leak": 1},
}


@pytest.mark.parametrize("fmt", b.FORMATS)
def test_sound_copy_is_quiet_and_holds_what_was_drawn(fmt):
    assert dsguard.check(SAMPLES / "sound" / fmt, classes=draw.CLASSES).findings == []
    drawn = [
        (scene.split, scene.stem, t.name, t.x, t.y, t.x + t.width, t.y + t.height)
        for scene in draw.draw_scenes({})
        for t in scene.things
    ]
    assert [row for row in b.boxes_of(dsguard.load(SAMPLES / "sound" / fmt)) if row[2] != "DontCare"] == sorted(drawn)


@pytest.mark.parametrize("fmt", b.FORMATS)
def test_broken_copy_has_its_faults(fmt):
    assert dsguard.check(SAMPLES / "broken" / fmt, classes=draw.CLASSES).summary.by_rule == BROKEN[fmt]


def test_labels_are_what_the_script_writes(tmp_path):
    def labels(root):
        files = (path for path in root.glob("*/*/**/*") if path.is_file() and path.suffix not in (".jpg", ".png"))
        return {path.relative_to(root): path.read_text() for path in files}

    draw.main(tmp_path)
    assert labels(tmp_path) == labels(SAMPLES)
