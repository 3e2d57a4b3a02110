"""A sound dataset of eight images in each format, and ways to change it.

`build("kitti", folder, kitti(box=...))` builds one and applies the changes. Most changes go to the second object
of img_003: annotation 7 of the COCO train file, line 2 of a text label, line 7 of the XML.
"""

import io
import json
import random
import shutil
import struct
import zlib
from functools import cache

from PIL import Image, ImageDraw

W, H = 160, 120
NAMES = ["person", "car", "bicycle"]
SPLITS = {"train": range(6), "val": range(6, 8)}
JSON, VAL_JSON, JPEG = "annotations/instances_train.json", "annotations/instances_val.json", "images/train/img_003.jpg"
XML, KITTI = "Annotations/img_003.xml", "train/label_2/img_003.txt"
YOLO = "labels/train/img_003.txt"
FORMATS = ["coco", "kitti", "voc", "yolo"]
WRITTEN = [*FORMATS, "parquet"]


def objects(i):
    """(class index, x, y, width, height) in pixels from 0."""
    return [((i + 1) % 3, 8 + i, 10 + i, 30 + i, 40 - i), ((i + 2) % 3, 90 + i, 60 + i, 40 - i, 30 + i)]


def expected_boxes():
    """What `boxes_of` gives for a dataset that has not been changed."""
    return sorted(
        (split, f"img_{i:03d}", NAMES[c], x, y, x + w, y + h)
        for split, numbers in SPLITS.items()
        for i in numbers
        for c, x, y, w, h in objects(i)
    )


def boxes_of(data, digits=2):
    """Sorted (split, image stem, class, x0, y0, x1, y1) of a loaded dataset."""
    images, names = data.images.to_pylist(), data.categories["name"].to_pylist()
    rows = []
    for row in data.annotations.to_pylist():
        image = images[row["image"]]
        stem = (image["path"] or image["file_name"] or image["file"]).rpartition("/")[2].rpartition(".")[0]
        name = "DontCare" if row["ignore_region"] else names[row["category"]]
        rows.append((image["split"], stem, name, *(round(row[side], digits) for side in ("x0", "y0", "x1", "y1"))))
    return sorted(rows)


def picture(i, size=(W, H)):
    rng = random.Random(i)
    image = Image.frombytes("RGB", (8, 6), rng.randbytes(144)).resize(size, Image.BICUBIC)
    draw = ImageDraw.Draw(image)
    for c, x, y, w, h in objects(i):
        draw.rectangle([x, y, x + w - 1, y + max(h, 1) - 1] if w > 0 else [0, 0, 1, 1], ["red", "white", "navy"][c])
    for _ in range(40):
        draw.line([rng.randrange(side) for side in size * 2], fill=tuple(rng.randbytes(3)))
    return image


@cache
def encoded(i, kind):
    buffer = io.BytesIO()
    picture(i).save(buffer, kind, quality=92)
    return buffer.getvalue()


def png_header(width, height):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">II5B", width, height, 8, 2, 0, 0, 0)) + chunk(b"IDAT")


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Image.Image):
        content.save(path, quality=92)
    elif isinstance(content, dict | list):
        path.write_text(json.dumps(content, indent=1))
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def put_all(root, files):
    for path, content in files.items():
        put(root / path, content)
    return root


def snapshot(root):
    return {path.relative_to(root).as_posix(): path.is_file() and path.read_bytes() for path in root.rglob("*")}


def voc_object(name, box, more=""):
    corners = "".join(f"<{tag}>{v}</{tag}>" for tag, v in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
    flags = "" if "<difficult>" in more else "<pose>Unspecified</pose><truncated>0</truncated><difficult>0</difficult>"
    return f"<object><name>{name}</name>{flags}{more}<bndbox>{corners}</bndbox></object>\n"


def voc_file(i):
    return (
        f"<annotation>\n<folder>VOC</folder>\n<filename>img_{i:03d}.jpg</filename>\n"
        f"<size><width>{W}</width><height>{H}</height><depth>3</depth></size>\n<segmented>0</segmented>\n"
        + "".join(voc_object(NAMES[c], (x + 1, y + 1, x + w, y + h)) for c, x, y, w, h in objects(i))
        + "</annotation>\n"
    )


def kitti_row(name, box):
    corners = " ".join(f"{float(v):.2f}" for v in box)
    if name == "DontCare":
        return f"DontCare -1 -1 -10 {corners} -1 -1 -1 -1000 -1000 -1000 -10\n"
    return f"{name} 0.00 0 -1.57 {corners} 1.50 1.60 3.90 2.10 1.70 20.50 -1.50\n"


def kitti_file(i):
    return "".join(kitti_row(NAMES[c], (x, y, x + w, y + h)) for c, x, y, w, h in objects(i))


def coco_file(numbers):
    return {
        "info": {"description": "tiny"},
        "licenses": [],
        "images": [{"id": 100 + i, "file_name": f"img_{i:03d}.jpg", "width": W, "height": H} for i in numbers],
        "annotations": [
            {"id": 9000 + 2 * i + j, "image_id": 100 + i, "category_id": c + 1, "bbox": box, "area": box[2] * box[3]}
            | {"iscrowd": 0}
            for i in numbers
            for j, (c, *box) in enumerate(objects(i))
        ],
        "categories": [{"id": k + 1, "name": name, "supercategory": "thing"} for k, name in enumerate(NAMES)],
    }


def _coco(root, split, numbers):
    put(root / f"annotations/instances_{split}.json", coco_file(numbers))
    for i in numbers:
        put(root / f"images/{split}/img_{i:03d}.jpg", encoded(i, "JPEG"))


def _voc(root, split, numbers):
    put(root / f"ImageSets/Main/{split}.txt", "".join(f"img_{i:03d}\n" for i in numbers))
    for i in numbers:
        put(root / f"JPEGImages/img_{i:03d}.jpg", encoded(i, "JPEG"))
        put(root / f"Annotations/img_{i:03d}.xml", voc_file(i))


def _kitti(root, split, numbers):
    for i in numbers:
        put(root / f"{split}/image_2/img_{i:03d}.png", encoded(i, "PNG"))
        put(root / f"{split}/label_2/img_{i:03d}.txt", kitti_file(i))


def yolo_file(i):
    return "".join(
        f"{c} {(x + w / 2) / W:.6f} {(y + h / 2) / H:.6f} {w / W:.6f} {h / H:.6f}\n" for c, x, y, w, h in objects(i)
    )


def _yolo(root, split, numbers):
    put(root / "data.yaml", f"train: images/train\nval: images/val\nnc: 3\nnames: [{', '.join(NAMES)}]\n")
    for i in numbers:
        put(root / f"images/{split}/img_{i:03d}.jpg", encoded(i, "JPEG"))
        put(root / f"labels/{split}/img_{i:03d}.txt", yolo_file(i))


def build(fmt, root, *changes):
    for split, numbers in SPLITS.items():
        {"coco": _coco, "voc": _voc, "kitti": _kitti, "yolo": _yolo}[fmt](root, split, numbers)
    for change in changes:
        change(root)
    return root


# Each function below returns a change: a function of the dataset's root.


def edit_json(edit, splits=("train",)):
    def change(root):
        for split in splits:
            path = root / f"annotations/instances_{split}.json"
            document = json.loads(path.read_text())
            edit(document)
            put(path, document)

    return change


def annotation(**fields):
    return edit_json(lambda document: document["annotations"][7].update(fields))


def image(**fields):
    return edit_json(lambda document: document["images"][3].update(fields))


def without(array, key, position=7):
    return edit_json(lambda document: document[array][position].pop(key))


def line(path, number, new):
    def change(root):
        lines = (root / path).read_text().splitlines(True)
        lines[number - 1] = new(lines[number - 1]) if callable(new) else new
        put(root / path, "".join(lines))

    return change


def rewrite(pattern, transform):
    def change(root):
        paths = list(root.glob(pattern))
        assert paths, pattern
        for path in paths:
            put(path, transform(path.read_text()))

    return change


def add(path, content):
    return lambda root: put(root / path, content)


def remove(path):
    return lambda root: shutil.rmtree(root / path) if (root / path).is_dir() else (root / path).unlink()


def move(old, new):
    def change(root):
        (root / new).parent.mkdir(parents=True, exist_ok=True)
        (root / old).rename(root / new)

    return change


def copy(old, new):
    return lambda root: put(root / new, (root / old).read_bytes())


def edit_bytes(path, transform):
    return lambda root: put(root / path, transform((root / path).read_bytes()))


def truncate(path):
    return edit_bytes(path, lambda content: content[: len(content) // 2])


def turn_by_exif(stored_size, orientation=6, path=JPEG):
    def change(root):
        exif = Image.Exif()
        exif[0x0112] = orientation
        picture(3).resize(stored_size).save(root / path, quality=92, exif=exif)

    return change


def voc(name="bicycle", box=(94, 64, 130, 96), more=""):
    return line(XML, 7, voc_object(name, box, more))


def kitti(name="bicycle", box=(93, 63, 130, 96)):
    return line(KITTI, 2, kitti_row(name, box))


def yolo(row):
    return line(YOLO, 2, row + "\n")


def config(old, new):
    return rewrite("data.yaml", lambda text: text.replace(old, new))
