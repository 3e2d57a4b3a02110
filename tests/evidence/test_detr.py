import json

import pytest
from PIL import Image

import dsguard
from tests import builders as b
from tests.rules.cases import NAN, text_image_ids

transformers = pytest.importorskip("transformers")
LABELS = 4


def train(root):
    """One step on the whole training split. Returns how many boxes reached the loss."""
    document = json.loads((root / b.JSON).read_text())
    images = [Image.open(root / "images/train" / image["file_name"]) for image in document["images"]]
    annotations = [
        {"image_id": image["id"], "annotations": [a for a in document["annotations"] if a["image_id"] == image["id"]]}
        for image in document["images"]
    ]
    processor = transformers.DetrImageProcessor(size={"shortest_edge": 64, "longest_edge": 96})
    batch = processor(images=images, annotations=annotations, return_tensors="pt")
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], out_features=["stage1"])
    sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    config = transformers.DetrConfig(backbone_config=backbone, num_queries=5, num_labels=LABELS, **sizes)
    assert transformers.DetrForObjectDetection(config)(**batch).loss.isfinite()
    return sum(len(labels["boxes"]) for labels in batch["labels"])


def forecast(root):
    return dsguard.check(root, target="detr", num_classes=LABELS).target


@pytest.mark.parametrize(
    ("changes", "rule", "error"),
    [
        ([b.without("annotations", "area")], "missing-field", "'area'"),
        ([b.annotation(category_id=5)], "label-out-of-range", "out of bounds"),
        ([b.annotation(category_id=-1)], "label-out-of-range", "out of bounds"),
        ([b.edit_json(text_image_ids)], "unsafe-id", "str"),
        ([b.truncate(b.JPEG)], "corrupt-image", "truncated"),
        (
            [b.add("images/train/a.png", b.picture(3).convert("RGBA")), b.image(file_name="a.png")],
            "unusual-image-mode",
            "4|dimension",
        ),
    ],
)
def test_a_crash_is_predicted(changes, rule, error, tmp_path):
    assert forecast(b.build("coco", tmp_path, *changes)).stopped_by == [rule]
    with pytest.raises(Exception, match=error):
        train(tmp_path)


@pytest.mark.parametrize(
    ("change", "boxes"),
    [
        (b.annotation(), 12),
        (b.annotation(bbox=[140, 63, 37, 33]), 12),
        (b.annotation(bbox=[93, 63, 0.3, 0.4], area=0.12), 12),
        (b.annotation(bbox=[93, 63, 0, 33]), 11),
        (b.annotation(bbox=[130, 63, -37, 33]), 11),
        (b.annotation(bbox=[200, 150, 37, 33]), 11),
        (b.annotation(bbox=[NAN, 63, 37, 33]), 11),
        (b.annotation(bbox=[93, 63, 1e-7, 33]), 11),
        (b.annotation(bbox=[0, 63, 1e-6, 33]), 12),
        (b.annotation(iscrowd=1), 11),
    ],
)
def test_dropped_boxes_are_predicted(change, boxes, tmp_path):
    predicted = forecast(b.build("coco", tmp_path, change))
    assert (predicted.stopped_by, predicted.boxes, train(tmp_path)) == ([], boxes, boxes)
