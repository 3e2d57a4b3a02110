import numpy as np
import pytest
from PIL import Image

import dsguard
from tests import builders as b
from tests.rules.cases import DEEP, NAN, renumbered, text_image_ids

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
detection, v2 = torchvision.models.detection, pytest.importorskip("torchvision.transforms.v2")
CLASSES = 4


def small_faster_rcnn():
    torch.manual_seed(0)
    backbone = torch.nn.Conv2d(3, 4, 32, 32)
    backbone.out_channels = 4
    anchors = detection.anchor_utils.AnchorGenerator(((128, 256),), ((1.0,),))
    pool = torchvision.ops.MultiScaleRoIAlign(["0"], 2, 2)
    return detection.FasterRCNN(backbone, CLASSES, rpn_anchor_generator=anchors, box_roi_pool=pool).train()


def samples(root, flip=False):
    steps = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.RandomHorizontalFlip(float(flip))]
    data = torchvision.datasets.CocoDetection(root / "images/train", root / b.JSON, transforms=v2.Compose(steps))
    return list(torchvision.datasets.wrap_dataset_for_transforms_v2(data, target_keys=["boxes", "labels"]))


def train(root):
    """One pass with and one without a flip. Returns how many boxes the model was given in each."""
    model = small_faster_rcnn()
    for flip in (False, True):
        images, targets = zip(*samples(root, flip), strict=True)
        if any(not target["boxes"].isfinite().all() for target in targets):
            model = detection.RetinaNet(
                model.backbone, CLASSES, anchor_generator=model.rpn.anchor_generator
            )  # no RoIAlign to segfault
        loss = sum(model(images, targets).values())
        assert loss.isfinite(), "the loss is not finite"
    return sum(len(target["boxes"]) for target in targets)


def check(root):
    return dsguard.check(root, target="torchvision", num_classes=CLASSES)


@pytest.mark.parametrize(
    ("change", "rule", "error"),
    [
        (b.annotation(bbox=[93, 63, 0, 33]), "empty-box", "positive height and width"),
        (b.annotation(bbox=[130, 63, -37, 33]), "inverted-box", "positive height and width"),
        (b.annotation(bbox=[93, 63, 1e-7, 33]), "degenerate-roi", "positive height and width"),
        (b.annotation(bbox=[0, 63, 1e-6, 33]), "degenerate-roi", "positive height and width"),
        (b.annotation(bbox=[NAN, 63, 37, 33]), "non-finite-box", "not finite"),
        (b.annotation(category_id=4), "label-out-of-range", "out of bounds"),
        (b.annotation(bbox=[93, 63, 37]), "malformed-record", "expected sequence"),
        (b.edit_json(text_image_ids), "unsafe-id", "'i'"),
        (b.remove(b.JPEG), "missing-image", "No such file"),
        (b.image(file_name="C:\\data\\img_003.jpg"), "broken-path", "No such file"),
        (b.truncate(b.JPEG), "corrupt-image", "truncated"),
        (b.truncate(b.JSON), "unreadable-file", "line"),
    ],
)
def test_a_crash_is_predicted(change, rule, error, tmp_path):
    assert check(b.build("coco", tmp_path, change)).target.stopped_by == [rule]
    with pytest.raises(Exception, match=error):
        train(tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        b.annotation(),
        b.annotation(bbox=[140, 63, 37, 33]),
        b.annotation(bbox=[93, 63, 0.3, 0.4], area=0.12),
        b.annotation(bbox=[200, 150, 37, 33]),
        b.annotation(category_id=-1),
        b.annotation(image_id=777),
        b.annotation(iscrowd=1),
        b.add(b.JPEG, b.picture(3).convert("L")),
    ],
)
def test_a_run_that_goes_on_is_predicted_with_its_boxes(change, tmp_path):
    forecast = check(b.build("coco", tmp_path, change)).target
    assert (forecast.stopped_by, forecast.boxes) == ([], train(tmp_path))


def test_label_zero_is_trained_as_background(tmp_path):
    report = check(b.build("coco", tmp_path, renumbered([0, 2, 3])))
    model = small_faster_rcnn()
    boxes = torch.cat([target["boxes"] for _, target in samples(tmp_path)[:1]])
    labels = torch.tensor([0, 2])
    [assigned] = model.roi_heads.assign_targets_to_proposals([torch.cat([boxes, boxes + 500])], [boxes], [labels])[1]
    assert assigned.tolist() == [0, 2, 0, 0]  # the first box is labelled as the two that match nothing are
    assert report.summary.by_rule == {"background-label": 5}


def test_a_box_outside_makes_every_anchor_positive(tmp_path):
    assert "every anchor" in check(b.build("coco", tmp_path, b.annotation(bbox=[900, 900, 37, 33]))).findings[0].message
    anchors = torch.tensor([[0.0, 0, 20, 20], [100, 100, 120, 120]])
    target = {"boxes": torch.tensor([[900.0, 900, 937, 933]])}
    assert small_faster_rcnn().rpn.assign_targets_to_anchors([anchors], [target])[0][0].tolist() == [1, 1]


def test_a_repeated_id_moves_a_box_to_another_image(tmp_path):
    assert "another's box" in check(b.build("coco", tmp_path, b.annotation(id=9000))).findings[0].message
    assert samples(tmp_path)[0][1]["boxes"][0].tolist() == [93, 63, 130, 96]


def test_exif_is_not_applied(tmp_path):
    assert not check(b.build("coco", tmp_path, b.turn_by_exif((b.H, b.W)))).ok
    assert samples(tmp_path)[3][0].shape == (3, b.W, b.H)


def test_16_bits_turn_white(tmp_path):
    b.build("coco", tmp_path, b.add("images/train/deep.png", DEEP), b.image(file_name="deep.png"))
    assert "turns white" in check(tmp_path).findings[0].message
    assert (np.asarray(Image.open(tmp_path / "images/train/deep.png")) > 255).mean() > 0.9
    assert (samples(tmp_path)[3][0] == 1).float().mean() > 0.9
