"""Labels that were not read or that lie twice, and faults whose cause spoils many rows."""

from tests import builders as b
from tests.builders import JSON, KITTI, XML, YOLO
from tests.rules.case import error, warning
from tests.rules.changes import ANNOTATION, with_yolo_copy

FIRES = {
    "unread-labels": [
        warning(
            "kitti",
            b.rewrite("val/label_2/*", lambda _: "0 0.5 0.5 0.2 0.2\n"),
            at="val/label_2/img_006.txt",
            also=("missing-label-file",),
        )
    ],
    "label-copies-differ": [
        warning("voc", with_yolo_copy, b.line("labels/img_003.txt", 2, ""), at=XML, says="1 box is not in the copy")
    ],
    "rotated-box": [warning("coco", b.annotation(attributes={"rotation": 30.0}), at=ANNOTATION, says="by 30°")],
}

MORE = {
    "malformed-record": [
        error("kitti", b.rewrite(KITTI, lambda text: text.replace("\n", "")), at=f"{KITTI}:1", says="line breaks"),
        error("yolo", b.rewrite(YOLO, lambda text: text.replace("\n", "")), at=f"{YOLO}:1", says="holds 2 rows"),
    ],
    "filename-mismatch": [
        warning("labelme", b.rewrite("img_003.json", lambda t: t.replace("img_003", "old")), at="img_003.json")
    ],
    "duplicate-box": [
        warning(
            "coco",
            b.edit_json(lambda d: d["annotations"].append(d["annotations"][7] | {"id": 1, "track_id": 4})),
            at=f"{JSON}#/annotations/12",
            says="not in every field",
        )
    ],
}
