"""A head's size is compared with the labels and the classes. tests/evidence does so with the real trainers."""

import pytest

import dsguard
from tests.smoke.support import failure, write

# Like detectron2's, this head has one more output than its classes, for the background.
SCRIPT = """
    import glob, types, torch
    from torch import nn

    class Head(nn.Linear):
        __module__ = "detectron2.modeling"

        def __init__(self, num_classes):
            super().__init__(1, num_classes + 1)
            self.num_classes = num_classes

        def forward(self, batch):
            labels = batch[0]["instances"].gt_classes
            return nn.functional.cross_entropy(super().forward(torch.ones(len(labels), 1)), labels, reduction="sum")

    open(glob.glob(sys.argv[1] + "/annotations/*")[0]).close()
    model = nn.ModuleDict({"rpn": Head(1), "roi_heads": Head(int(sys.argv[2]))})
    instances = types.SimpleNamespace(gt_classes=torch.tensor(list(map(int, sys.argv[3:])), dtype=torch.int64))
    while True:
        model["roi_heads"]([{"instances": instances}]).backward()
"""
TORCHVISION = """
    import glob, torch
    from torchvision.models.detection import FasterRCNN, anchor_utils

    open(glob.glob(sys.argv[1] + "/annotations/*")[0]).close()
    backbone = torch.nn.Conv2d(3, 4, 8, 8)
    backbone.out_channels = 4
    anchors = anchor_utils.AnchorGenerator(((16,),), ((1.0,),))
    model = FasterRCNN(backbone, int(sys.argv[2]), 32, 32, rpn_anchor_generator=anchors, box_score_thresh=1)
    images = [torch.rand(3, 32, 32)]
    targets = [{"boxes": torch.tensor([[4.0, 4, 20, 20]]), "labels": torch.tensor([int(sys.argv[3])])}]

    def evaluate():
        for label in model.eval()(images)[0]["labels"]:
            print(eval(sys.argv[4])[int(label)])

    while True:
        sum(model.train()(images, targets).values()).backward()
        evaluate()
"""


@pytest.fixture
def run(data, tmp_path, warm_python):
    def run(code, *arguments, **options):
        command = [*warm_python, write(tmp_path / "train.py", code), "{data}", *map(str, arguments)]
        return dsguard.smoke_train(data, command=command, **{"device": "cpu", "steps": 2} | options)

    return run


@pytest.mark.parametrize(("size", "labels"), [(3, [0, 2]), (1, [0])], ids=["every class", "a chosen class"])
def test_a_head_that_fits_its_labels(run, size, labels):
    assert run(SCRIPT, size, *labels).ok


def test_a_head_one_too_small_crashes_nothing_and_fails(run):
    report = run(SCRIPT, 2, 0, 2)
    assert (report.smoke.cause, report.smoke.module) == ("label-out-of-range", "roi_heads")
    assert "label 2, which it trains as background" in report.smoke.error
    assert "class bicycle has label 2" in failure(report).message


def test_too_few_classes_fail_unless_the_whole_copy_shows_that_they_are_a_choice(run):
    cut_short = run(SCRIPT, 2, 0, target="detectron2")
    assert (cut_short.smoke.cause, "class bicycle" in failure(cut_short).message) == ("label-out-of-range", True)
    whole = run(SCRIPT, 2, 0, target="detectron2", steps=6)
    assert (whole.ok, "num_classes=2, for 3 classes" in whole.smoke.remarks[0]) == (True, True)


def test_a_label_that_augmentation_hides_at_first_is_waited_for(run):
    late = """
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for step in range(10**6):
        torch.save({}, os.devnull)
        with torch.no_grad():
            model.eval()["roi_heads"]([{"instances": instances}])
        model.train()
        optimizer.step()
        instances.gt_classes = torch.tensor([2 if step == 25 else 0])
        time.sleep(0.02)"""
    code = SCRIPT.replace("    while True:", late).replace("import glob,", "import glob, os, time,")
    assert "is given label 2" in run(code, 2, 0, steps=None).smoke.error


def test_spare_classes_fail_where_evaluation_stops_on_them(run):
    assert run(SCRIPT, 80, 0).smoke.cause == "num-classes-mismatch"
    allowed = run(SCRIPT, 80, 0, ignore="num-classes-mismatch")
    assert allowed.ok
    assert "roi_heads has num_classes=80, for 3 classes" in allowed.smoke.remarks[0]


def test_a_model_that_is_given_no_box(run):
    assert run(SCRIPT, 3, steps=6).smoke.cause == "empty-dataset"


@pytest.mark.parametrize(
    ("size", "label", "names", "cause"),
    [
        (4, 3, "range(4)", None),
        (4, 0, "range(4)", None),  # a stand-in box for an empty image
        (3, 0, "range(4)", "label-out-of-range"),
        (81, 3, "range(81)", None),
        (81, 3, "range(4)", "num-classes-mismatch"),
    ],
)
def test_torchvision(run, size, label, names, cause):
    smoke = run(TORCHVISION, size, label, names).smoke
    assert smoke.cause == cause, smoke
