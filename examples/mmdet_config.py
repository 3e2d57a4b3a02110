"""A small Faster R-CNN with random weights, for MMDetection 3's own tools/train.py. It reads sample_data/sound/coco."""

_base_ = "mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"

data_root = "sample_data/sound/coco/"
metainfo = {"classes": ("Car", "Pedestrian", "Cyclist")}
model = {
    "backbone": {"depth": 18, "init_cfg": None, "norm_eval": False},
    "neck": {"in_channels": [64, 128, 256, 512], "out_channels": 32},
    "rpn_head": {"in_channels": 32, "feat_channels": 32},
    "roi_head": {
        "bbox_roi_extractor": {"out_channels": 32},
        "bbox_head": {"in_channels": 32, "fc_out_channels": 64, "num_classes": 3},
    },
    "train_cfg": {"rcnn": {"sampler": {"num": 64}}},
}

_load = [
    {"type": "LoadImageFromFile"},
    {"type": "LoadAnnotations"},
    {"type": "Resize", "scale": (256, 128), "keep_ratio": True},
    {"type": "PackDetInputs"},
]
_common = {"data_root": data_root, "metainfo": metainfo, "pipeline": _load}
train_dataloader = {
    "dataset": {"ann_file": "annotations/instances_train.json", "data_prefix": {"img": "images/train/"}, **_common}
}
val_dataloader = {
    "dataset": {"ann_file": "annotations/instances_val.json", "data_prefix": {"img": "images/val/"}, **_common}
}
val_evaluator = {"ann_file": data_root + "annotations/instances_val.json"}
