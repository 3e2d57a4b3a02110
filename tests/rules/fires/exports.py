"""The labelling tools' exports and Parquet, which have readers of their own."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from tests import builders as b
from tests.rules.case import error, warning
from tests.rules.changes import (
    saved_as,
)

CVAT, LABELME, TASKS = "annotations.xml", "img_003.json", "tasks.json"
RESULT = f"{TASKS}#/0/annotations/0/result/1"


def parquet(name, edit):
    path = f"{name}.parquet"
    return lambda root: pq.write_table(edit(pq.read_table(root / path)), root / path)


def stored_column(name, column, *values):
    def edit(table):
        whole = pa.array([*values, *table[column].to_pylist()[len(values) :]], table[column].type)
        return table.set_column(table.schema.get_field_index(column), column, whole)

    return parquet(name, edit)


def cvat_shape(element):
    return b.line(CVAT, 4, element + "\n")


def edited(path, edit):
    def transform(text):
        document = json.loads(text)
        edit(document)
        return document

    return b.rewrite(path, transform)


def labelme_shape(**fields):
    return edited(LABELME, lambda document: document["shapes"][1].update(fields))


def studio_value(**fields):
    return edited(TASKS, lambda tasks: tasks[0]["annotations"][0]["result"][1]["value"].update(fields))


VARIANTS = {
    "unreadable-file": [
        error("cvat", cvat_shape("<box>"), at=f"{CVAT}:5", says="mismatched tag"),
        error("labelme", b.truncate(LABELME), at=f"{LABELME}:1", says="not valid JSON"),
        error("labelme", edited(LABELME, lambda d: d.pop("shapes")), at=LABELME, says="not LabelMe's"),
        error("labelstudio", b.rewrite(TASKS, lambda text: text[:-1]), at=f"{TASKS}:1", says="not valid JSON"),
        error("labelme", b.add(LABELME, '{"shapes": ' + "[" * 100_000), at=LABELME, says="nested too deeply"),
        error("parquet", b.truncate("images.parquet"), at="images.parquet", says="is not a table"),
        error(
            "parquet",
            parquet("images", lambda t: t.drop_columns("extra").replace_schema_metadata()),
            at="images.parquet",
            says="metadata",
        ),
        error("parquet", stored_column("images", "split", None), at="images.parquet", says="has no split"),
        error("parquet", stored_column("categories", "key", 1), at="categories.parquet", says="same key"),
        error("parquet", stored_column("annotations", "extra", "{"), at="annotations.parquet", says="should be JSON"),
    ],
    "malformed-record": [
        error("cvat", b.line(CVAT, 5, '</image><image name="é.jpg" id="1"/>\n'), at=f"{CVAT}:5", says="has no 'width'"),
        error("cvat", cvat_shape('<box label="car" ytl="1" xtl="left"/>'), at=f"{CVAT}:4", says="not a number"),
        error("cvat", cvat_shape('<polygon points="1,1;9,1;9,9"/>'), at=f"{CVAT}:4", says="no label"),
        error(
            "cvat",
            cvat_shape('<mask label="car" rle="1, 2" left="0" top="0" width="2" height="2"/>'),
            at=f"{CVAT}:4",
            says="runs",
        ),
        error(
            "cvat",
            cvat_shape('<mask label="car" rle="4" left="0" top="0" width="2" height="2"/>'),
            at=f"{CVAT}:4",
            says="no pixel",
        ),
        error(
            "labelme", labelme_shape(label="vélo", points=[[1.0, None]]), at=f"{LABELME}#/shapes/1", says="not a number"
        ),
        error("labelstudio", edited(TASKS, lambda tasks: tasks.append({"id": 2})), at=f"{TASKS}#/1", says="the task"),
        error("labelstudio", studio_value(x="left"), at=RESULT, says="not a number"),
    ],
    "nonstandard-syntax": [
        warning(
            "cvat", b.rewrite(CVAT, lambda text: ' <?xml version="1.0"?>' + text), at=f"{CVAT}:1", says="white space"
        ),
        warning("labelme", saved_as(LABELME, "utf-8-sig"), at=f"{LABELME}:1", says="byte order mark"),
        warning("labelstudio", saved_as(TASKS, "utf-16"), at=f"{TASKS}:1", says="UTF-16"),
    ],
    "orphan-annotation": [
        error(
            "parquet",
            stored_column("annotations", "image_key", 7),
            at="annotations.parquet#/annotations/0",
            also=("mixed-shapes",),
        )
    ],
    "label-out-of-range": [
        error(
            "parquet",
            stored_column("annotations", "category_key", 7),
            at="annotations.parquet#/annotations/0",
            also=("mixed-shapes",),
        )
    ],
    "broken-path": [
        warning("cvat", b.rewrite(CVAT, lambda text: text.replace("img_003", "C:\\img_003")), at=f"{CVAT}:2")
    ],
    "missing-label-file": [
        warning("labelme", b.add("train.txt", "img_003\nimg_050\n"), at="train.txt:2", says="img_050")
    ],
    "empty-box": [
        error("cvat", cvat_shape('<box label="car" xtl="9.5" ytl="1" xbr="9.5" ybr="20"/>'), at=f"{CVAT}:4"),
        error("labelme", labelme_shape(points=[[9.5, 20], [9.5, 1]]), at=f"{LABELME}#/shapes/1"),
        error("labelstudio", studio_value(width=0), at=RESULT),
        error(
            "parquet",
            stored_column("annotations", "width", 0),
            at="annotations.parquet#/annotations/0",
            also=("mixed-shapes",),
        ),
    ],
    "box-crosses-border": [
        warning(
            "cvat",
            cvat_shape('<box label="car" xtl="1" ytl="1" xbr="41" ybr="9" rotation="30"/>'),
            at=f"{CVAT}:4",
            also=("mixed-shapes",),
        ),
        warning(
            "labelme",
            labelme_shape(shape_type="circle", points=[[5, 5], [14, 9]]),
            at=f"{LABELME}#/shapes/1",
            also=("mixed-shapes",),
        ),
        warning("labelstudio", studio_value(x=0, rotation=30), at=RESULT, also=("mixed-shapes",)),
    ],
    "mixed-shapes": [warning("cvat", cvat_shape('<polygon label="car" points="1,1;9,1;9,9"/>'), at=f"{CVAT}:4")],
    "missing-image": [
        error("cvat", b.remove("img_003.jpg"), at=CVAT),
        error("labelme", b.remove("img_003.jpg"), at=LABELME),
        error("labelstudio", b.remove("img_003.jpg"), at=f"{TASKS}#/0"),
        error("parquet", b.remove("images/train/img_003.jpg"), at="images.parquet#/images/0", also=("mixed-shapes",)),
    ],
    "corrupt-image": [
        error("labelme", b.remove("img_003.jpg"), edited(LABELME, lambda d: d.update(imageData="AAAA")), at=LABELME),
    ],
    "size-mismatch": [
        error("labelme", edited(LABELME, lambda d: d.update(imageWidth=320)), at=LABELME, says="320x120")
    ],
}
