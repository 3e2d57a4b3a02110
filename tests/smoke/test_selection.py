"""The batch is chosen, not sampled. None of this needs torch."""

import numpy as np
import pytest
from PIL import Image

import dsguard
from dsguard.core.options import CheckOptions
from dsguard.core.schemas import TableName
from dsguard.smoke.diagnosis.ground_truth_ap import score_against_itself
from dsguard.smoke.options import SmokeOptions
from dsguard.smoke.planning.eligible import EligibleRows
from dsguard.smoke.planning.selection import schedule
from dsguard.smoke.planning.small_copy import SmallCopy
from dsguard.trainers import TRAINERS
from tests import builders
from tests.inspecting import inspect_dataset

PLAIN_BOX = (10, 10, 40, 40)
# Among 201 plain frames, each of these has one thing that can break a model: (size, mode, rows).
NEEDLES = {
    17: ((64, 48), "RGB", [("a-lowest", PLAIN_BOX)]),
    33: ((64, 48), "RGB", [("z-highest", PLAIN_BOX)]),
    49: ((64, 48), "RGB", [("car", (x, x, x + 30, x + 30)) for x in range(9)]),
    65: ((64, 48), "RGB", [("car", (10, 10, 12, 12))]),
    81: ((64, 48), "RGB", [("car", (2, 10, 62, 16))]),
    97: ((64, 48), "RGB", [("car", (10, 2, 16, 46))]),
    113: ((200, 48), "RGB", [("car", PLAIN_BOX)]),
    129: ((48, 200), "RGB", [("car", PLAIN_BOX)]),
    145: ((64, 48), "L", [("car", PLAIN_BOX)]),
    161: ((64, 48), "RGBA", [("car", PLAIN_BOX)]),
    177: ((64, 48), "RGB", [("car", (40, 10, 70, 40))]),  # a warning: it crosses the border
}
INVERTED, BACKGROUND = 190, 195


def eligible_rows(path, raw=False, **options):
    return EligibleRows(inspect_dataset(path, options=CheckOptions(**options)), raw)


@pytest.fixture(scope="module")
def haystack(tmp_path_factory):
    root = tmp_path_factory.mktemp("haystack")
    frames = NEEDLES | {INVERTED: ((64, 48), "RGB", [("car", (40, 10, 10, 40))]), BACKGROUND: ((64, 48), "RGB", [])}
    for number in range(203):
        size, mode, rows = frames.get(number, ((64, 48), "RGB", [("car", PLAIN_BOX)]))
        picture = Image.new("RGB", size, (number, 0, 0))
        picture.putpixel((number % 48, number // 48), (255, 255, 255))
        builders.put(root / f"training/image_2/{number:06d}.png", picture.convert(mode))
        builders.put(root / f"training/label_2/{number:06d}.txt", "".join(builders.kitti_row(*row) for row in rows))
    return root


def test_every_needle_is_found_in_a_few_steps(haystack):
    chosen = schedule(eligible_rows(haystack), SmokeOptions())
    assert set(NEEDLES) <= set(chosen.images)
    assert (len(chosen.steps) <= 5, chosen.left_out) == (True, 0)


def test_a_record_with_an_error_is_fed_only_when_raw(haystack):
    assert INVERTED not in schedule(eligible_rows(haystack), SmokeOptions(steps=200)).images
    assert INVERTED in schedule(eligible_rows(haystack, raw=True), SmokeOptions()).steps[0][0]


def test_one_rank_has_no_boxes_only_if_the_data_has_a_background(haystack, data):
    def boxes_by_step(eligible):
        return [[len(eligible.boxes_in(batch)) for batch in step] for step in schedule(eligible, SmokeOptions()).steps]

    (step,) = [step for step in boxes_by_step(eligible_rows(haystack)) if not all(step)]
    assert step[0] > step[1] == 0
    assert all(map(all, boxes_by_step(eligible_rows(data))))
    assert all(map(all, boxes_by_step(eligible_rows(haystack, target=TRAINERS["detectron2"]))))


@pytest.mark.parametrize(
    ("options", "size"),
    [({}, 4), ({"num_classes": 80}, 81), ({"num_classes": 4, "target": TRAINERS["torchvision"]}, 4)],
)
def test_the_head_counts_background_once(data, options, size):
    assert eligible_rows(data, **options).num_classes == size


@pytest.mark.parametrize(("ranks", "size", "last"), [(2, 2, 1), (1, 4, 2), (2, 3, 3), (4, 3, 2), (1, 8, 6)])
def test_the_last_step_has_the_size_of_an_epochs_last_batch(data, ranks, size, last):
    steps = schedule(eligible_rows(data), SmokeOptions(ranks=ranks, batch_size=size)).steps  # 6 training images
    assert [len(batch) for batch in steps[0]] == [size] * ranks
    assert [len(batch) for batch in steps[-1]] == [last] * ranks


def test_drop_last_leaves_only_full_batches(data):
    steps = schedule(eligible_rows(data), SmokeOptions(drop_last=True)).steps
    assert {len(batch) for step in steps for batch in step} == {2}


def test_too_few_steps_say_what_they_leave_out(haystack):
    chosen = schedule(eligible_rows(haystack), SmokeOptions(steps=2))
    assert len(chosen.steps) == 2
    assert chosen.left_out >= len(set(NEEDLES) - set(chosen.images)) > 0


def test_a_copy_is_small_and_holds_the_needles(haystack):
    copy = SmallCopy.first(eligible_rows(haystack), SmokeOptions())
    assert {*NEEDLES, BACKGROUND} <= copy.risky <= copy.rows
    assert len(copy.rows) == 16 + 203 % 16


def score(path, raw=False):
    eligible = eligible_rows(path, raw)
    ap, failure = score_against_itself(eligible, list(range(len(eligible.data.images))))
    pointer = failure and eligible.data.locations(TableName.ANNOTATIONS, np.array([failure.record.row]))[0].pointer
    return ap, failure and failure.error, pointer


def crowd_an_image(document):
    boxes = [[x, y, 4, 4] for x in range(0, 150, 5) for y in range(0, 65, 5)]
    first = document["annotations"][0]
    document["annotations"] += [first | {"id": 1 + n, "bbox": box, "area": 16} for n, box in enumerate(boxes)]


@pytest.mark.parametrize(
    ("fmt", "changes"),
    [
        ("kitti", []),
        ("voc", []),
        ("coco", [builders.edit_json(crowd_an_image)]),
        ("coco", [builders.annotation(iscrowd=1), builders.annotation(id=9012)]),  # an id of the other file
    ],
)
def test_sound_labels_score_one(tmp_path, fmt, changes):
    assert score(builders.build(fmt, tmp_path, *changes)) == (1, None, None)


@pytest.mark.parametrize(
    ("change", "raw", "error"),
    [
        (builders.annotation(id=0), False, "takes id 0 for no match"),
        (builders.without("annotations", "area"), False, "KeyError: 'area'"),
        (builders.without("annotations", "iscrowd"), False, "KeyError: 'iscrowd'"),
        (builders.annotation(id="a1"), False, "could not convert string to float"),
        (builders.annotation(id=9011), True, "counts this box as a miss"),
        (builders.annotation(bbox=[93, 63, 0, 33]), True, "counts this box as a miss"),
    ],
)
def test_labels_that_break_evaluation_are_traced(tmp_path, change, raw, error):
    ap, message, pointer = score(builders.build("coco", tmp_path, change), raw)
    assert error in message
    assert (pointer, ap != 1) == ("/annotations/7", True)


def test_broken_labels_fail_a_run_that_trained(train, tmp_path):
    data = builders.build("coco", tmp_path, builders.annotation(id=0))
    assert train(data, ignore="zero-annotation-id").ok
    report = train(data)
    assert (report.smoke.cause, report.smoke.steps >= 2) == ("broken-evaluation", True)
    assert 0 < report.smoke.ground_truth_ap < 1
    with pytest.raises(dsguard.DatasetError, match=r"instances_train\.json#/annotations/7 +broken-evaluation"):
        report.raise_for_errors()
