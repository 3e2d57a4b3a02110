"""Shapes of data on which a careless loop takes quadratic time. Each builder writes one, at a size, under `root`."""

import io
import json
import math
import random

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

ROW = "0 0.5 0.5 0.4 0.4\n"
VOC = (
    "<annotation><size><width>64</width><height>48</height></size><object><name>a</name>"
    "<bndbox><xmin>5</xmin><ymin>5</ymin><xmax>35</xmax><ymax>35</ymax></bndbox></object></annotation>"
)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def jpeg(seed):
    buffer, noise = io.BytesIO(), Image.frombytes("RGB", (8, 6), random.Random(seed).randbytes(144))
    noise.resize((64, 48), Image.BICUBIC).save(buffer, "JPEG")
    return buffer.getvalue()


def coco(path, files, records, size=(64, 48), names=("a",)):
    """Each record holds the fields in which an annotation differs from the usual one."""
    usual = {"image_id": 1, "category_id": 1, "bbox": [5, 5, 30, 30], "area": 900, "iscrowd": 0}
    width, height = size
    document = {
        "info": {},
        "licenses": [],
        "categories": [{"id": k, "name": name} for k, name in enumerate(names, 1)],
        "images": [{"id": k, "file_name": name, "width": width, "height": height} for k, name in enumerate(files, 1)],
        "annotations": [{"id": k, **usual, **each} for k, each in enumerate(records, 1)],
    }
    put(path, json.dumps(document))


def one_box_each(count):
    return [{"image_id": i + 1} for i in range(count)]


def split_of(i):
    return "train" if i % 5 else "val"


# Many clips, whose frames have the same names


def coco_file_per_clip(root, n):
    for i in range(n):
        put(root / f"clip{i}/images/1.jpg", jpeg(i))
        coco(root / f"clip{i}/annotations.json", ["1.jpg"], [{}])


def faulty_coco_file_per_clip(root, n):
    """Each has another machine's paths, no areas, and the classes in an order of its own."""
    for i in range(n):
        put(root / f"clip{i}/images/1.jpg", jpeg(i))
        records = [{"area": 0, "bbox": [5 + k, 5, 30, 30]} for k in range(4)]
        coco(root / f"clip{i}/annotations.json", ["/home/me/1.jpg"], records, names=("a", "b")[:: -1 if i else 1])


def folder_per_clip(root, n):
    put(root / "data.yaml", "train: images/train\nval: images/val\nnames: [a]\n")
    for i in range(2 * n):
        stem = f"{split_of(i // 2)}/clip{i // 2}/{i % 2}"
        put(root / f"images/{stem}.jpg", jpeg(i))
        put(root / f"labels/{stem}.txt", ROW)


def two_sets_of_clips(root, n):
    coco_file_per_clip(root / "a", n)
    coco_file_per_clip(root / "b", n + 2)


def _yolo_clips(root, n, row=ROW):
    for i in range(n):
        put(root / f"clip{i}/images/0.jpg", jpeg(i))
        put(root / f"clip{i}/images/1.jpg", jpeg(n + i))
        put(root / f"clip{i}/labels/0.txt", row)


def config_of_many_folders(root, n):
    _yolo_clips(root, n)
    folders = {"train": [], "val": []}
    for i in range(n):
        folders[split_of(i)].append(f"/home/me/clip{i}/images")
    put(root / "data.yaml", "".join(f"{key}: {json.dumps(own)}\n" for key, own in folders.items()) + "names: [a]\n")


def list_of_many_clips(root, n):
    _yolo_clips(root, n)
    put(root / "data.yaml", "train: train.txt\nval: val.txt\nnames: [a]\n")
    for split in ("train", "val"):
        entries = (f"/home/me/clip{i}/images/{k}.jpg\n" for i in range(n) for k in (0, 1) if split_of(i) == split)
        put(root / f"{split}.txt", "".join(entries))


def class_list_per_clip(root, n):
    for i in range(n):
        put(root / f"train_clip{i}/0.jpg", jpeg(i))
        put(root / f"train_clip{i}/0.txt", ROW)
        put(root / f"train_clip{i}/classes.txt", "a\n")


def pixels_in_every_clip(root, n):
    _yolo_clips(root, n, "0 30 20 20 20\n")


def voc_per_clip(root, n):
    for i in range(n):
        put(root / f"clip{i}/JPEGImages/0.jpg", jpeg(i))
        put(root / f"clip{i}/Annotations/0.xml", VOC)
        put(root / f"clip{i}/ImageSets/Main/{split_of(i)}.txt", "0\n")


def mot_cameras_of_one_name(root, n):
    for i in range(n):
        put(root / f"scene{i}/cam0/img1/000001.jpg", jpeg(i))
        put(root / f"scene{i}/cam0/gt/gt.txt", "1,1,5,5,30,30,1,1,1\n")


def _cvat_video(frames, tracks):
    size = "<original_size><width>64</width><height>48</height></original_size>"
    box = '<box frame="{}" outside="0" occluded="0" keyframe="1" xtl="5" ytl="5" xbr="35" ybr="35"/>'
    body = "".join(
        f'<track id="{k}" label="a">{"".join(map(box.format, own))}</track>\n' for k, own in enumerate(tracks)
    )
    return (
        f"<annotations><version>1.1</version><meta><task><size>{frames}</size>{size}</task></meta>{body}</annotations>"
    )


def cvat_video_per_clip(root, n):
    """Every second clip lacks its frames."""
    for i in range(n):
        put(root / f"clip{i}/annotations.xml", _cvat_video(1, [[0]]))
        if i % 2:
            put(root / f"clip{i}/images/frame_000000.jpg", jpeg(i))


def one_name_in_many_folders(root, n):
    for i in range(n):
        put(root / f"images/clip{i}/0.jpg", jpeg(i))
    coco(root / "train.json", [f"clip{i}/0.jpg" for i in range(n)], one_box_each(n))


# Many images, classes or sources


def cvat_task(root, n):
    boxes = "".join(f'<box label="a" xtl="{5 + 50 * k}" ytl="10" xbr="{45 + 50 * k}" ybr="90"/>\n' for k in range(10))
    images = "".join(f'<image id="{i}" name="{i}.jpg" width="640" height="480">\n{boxes}</image>\n' for i in range(n))
    meta = "<version>1.1</version><meta><task><labels/></task></meta>"
    put(root / "annotations.xml", f"<annotations>{meta}\n{images}</annotations>")


def long_tracks(root, n):
    put(root / "annotations.xml", _cvat_video(n, [range(n), *([i] for i in range(n))]))


def class_spellings(root, n):
    names = [f"Product {i // 2}" if i % 2 else f"product_{i // 2}" for i in range(n)]
    records = [{"image_id": i + 1, "category_id": i + 1} for i in range(n)]
    coco(root / "train.json", [f"{i}.jpg" for i in range(n)], records, names=names)


def spellings_in_one_image(root, n):
    start, end = VOC.index("<object>"), VOC.index("</annotation>")
    names = (name for i in range(n) for name in (f"Product {i}", f"product_{i}"))
    objects = "".join(VOC[start:end].replace(">a<", f">{name}<") + "\n" for name in names)
    put(root / "Annotations/0.xml", VOC[:start] + objects + VOC[end:])


def page_in_two_formats(root, n):
    """Lines of text, which all start at one margin. The YOLO copy has them from the last to the first."""
    coco(root / "train.json", ["1.jpg"], [{"bbox": [0, 10 * i, 100, 8]} for i in range(n)], (100, 10 * n))
    put(root / "labels/1.txt", "".join(f"0 0.5 {(i + 0.4) / n} 1 {0.8 / n}\n" for i in reversed(range(n))))


def _pictures(root, seeds):
    for i, seed in enumerate(seeds):
        put(root / f"images/{i}.jpg", jpeg(seed))
    coco(root / "train.json", [f"{i}.jpg" for i in range(len(seeds))], one_box_each(len(seeds)))


def overlapping_sources(root, n):
    """Half of the second one's pictures are the first one's, under other names."""
    _pictures(root / "a", range(n))
    _pictures(root / "b", range(n // 2, n + n // 2))


def identical_images(root, n):
    _pictures(root / "a", [0] * n + [1, 2, 3])
    _pictures(root / "b", [0] * n + [1, 2, 3])


def many_sources(root, n):
    """Each repeats a picture of the one before."""
    for i in range(n):
        _pictures(root / f"{i}", range(4 * i, 4 * i + 5))


def crowded_image(root, n):
    """The second version has the boxes in another order, and a little moved."""
    side = math.isqrt(n) + 1
    for name, shift in (("a", 0), ("b", 3)):
        boxes = [{"bbox": [i % side * 40 + shift, i // side * 40, 30, 30]} for i in range(n)]
        random.Random(shift).shuffle(boxes)
        coco(root / name / "train.json", ["1.jpg"], boxes, (side * 40, side * 40))


# Masks and polygons


def small_masks_in_a_large_image(root, pixels, height=30):
    side = math.isqrt(pixels)

    def mask(x):
        runs = [x * side + x, *[height, side - height] * 29, height]
        rle = {"size": [side, side], "counts": [*runs, side * side - sum(runs)]}
        return {"bbox": [x, x, 30, 30], "segmentation": rle}

    coco(root / "train.json", ["1.jpg"], [mask(10 + 8 * i) for i in range(100)], (side, side))


def edited_masks_in_a_large_image(root, pixels):
    small_masks_in_a_large_image(root / "a", pixels)
    small_masks_in_a_large_image(root / "b", pixels, height=29)


def speckled_mask(root, n):
    pixels = np.zeros((2000, 2000), np.uint8, order="F")
    for y, x in (divmod(cell, 400) for cell in random.Random(0).sample(range(160_000), n)):
        pixels[5 * y : 5 * y + 3, 5 * x : 5 * x + 3] = 1
    rle = coco_mask.encode(pixels)
    record = {"bbox": coco_mask.toBbox(rle).tolist(), "area": 9 * n}
    record["segmentation"] = {**rle, "counts": rle["counts"].decode()}
    coco(root / "train.json", ["1.jpg"], [record], (2000, 2000))


def long_polygon(root, n):
    ring = [round(2000 + 1900 * f(2 * math.pi * i / n), 4) for i in range(n) for f in (math.cos, math.sin)]
    record = {"bbox": [100, 100, 3800, 3800], "area": math.pi * 1900**2, "segmentation": [ring]}
    coco(root / "train.json", ["1.jpg"], [record], (4000, 4000))


def video_beside_the_labels(root, megabytes):
    _pictures(root, range(3))
    with open(root / "recording.mp4", "wb") as video:
        video.truncate(megabytes << 20)
