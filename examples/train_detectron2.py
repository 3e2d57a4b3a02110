"""A small Faster R-CNN with random weights on a COCO folder, trained by detectron2's `DefaultTrainer`.

dsguard smoke DATA -- python examples/train_detectron2.py {data} OUTPUT_DIR {tmp} TEST.EVAL_PERIOD 10 …
"""

import argparse

import torch
from detectron2 import model_zoo
from detectron2.config import get_cfg
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.data.datasets import register_coco_instances
from detectron2.engine import DefaultTrainer, default_setup
from detectron2.evaluation import COCOEvaluator

SMALL = {
    "MODEL.WEIGHTS": "",
    "MODEL.RESNETS.DEPTH": 18,
    "MODEL.RESNETS.RES2_OUT_CHANNELS": 64,
    "MODEL.RESNETS.NORM": "GN",
    "MODEL.FPN.OUT_CHANNELS": 32,
    "MODEL.ROI_BOX_HEAD.FC_DIM": 64,
    "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 64,
    "INPUT.MIN_SIZE_TRAIN": (128,),
    "INPUT.MIN_SIZE_TEST": 128,
    "SOLVER.IMS_PER_BATCH": 2,
    "DATALOADER.NUM_WORKERS": 2,
}


class Trainer(DefaultTrainer):
    @classmethod
    def build_evaluator(cls, cfg, dataset_name):
        return COCOEvaluator(dataset_name, output_dir=cfg.OUTPUT_DIR)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", help="as `dsguard convert` writes it")
    parser.add_argument("options", nargs=argparse.REMAINDER, help="KEY VALUE pairs of detectron2's config")
    args = parser.parse_args()

    for split in ("train", "val"):
        labels = f"{args.data}/annotations/instances_{split}.json"
        register_coco_instances(split, {}, labels, f"{args.data}/images/{split}")
    DatasetCatalog.get("train")  # reads the class names

    cfg = get_cfg()
    cfg.merge_from_file(model_zoo.get_config_file("COCO-Detection/faster_rcnn_R_50_FPN_1x.yaml"))
    cfg.merge_from_list([word for pair in SMALL.items() for word in pair])
    cfg.DATASETS.TRAIN, cfg.DATASETS.TEST = ("train",), ("val",)
    cfg.MODEL.ROI_HEADS.NUM_CLASSES = len(MetadataCatalog.get("train").thing_classes)
    cfg.MODEL.DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
    cfg.merge_from_list(args.options)
    default_setup(cfg, args)
    Trainer(cfg).train()


if __name__ == "__main__":
    main()
