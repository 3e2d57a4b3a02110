"""Draw the sample street scenes, and label them in each format, once sound and once broken.

    python sample_data/draw.py [FOLDER]

The labels are written here and not by dsguard, so that tests can hold its readers to them.
"""

import json
import random
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image, ImageDraw

WIDTH, HEIGHT = 384, 192
SPLITS = {"train": range(6), "val": range(6, 9)}
CLASSES = ["Car", "Pedestrian", "Cyclist"]
SIZES = {"Car": (62, 28), "Pedestrian": (14, 40), "Cyclist": (30, 38), "Van": (66, 42), "Truck": (78, 52)}
LANES = 4


@dataclass(frozen=True)
class Thing:
    name: str
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Scene:
    stem: str
    split: str
    picture: Image.Image
    things: list[Thing]
    far_traffic: Thing


def colour(rng: random.Random, low: int, high: int) -> tuple[int, int, int]:
    return rng.randint(low, high), rng.randint(low, high), rng.randint(low, high)


def draw_street(rng: random.Random, horizon: int) -> Image.Image:
    picture = Image.new("RGB", (WIDTH, HEIGHT), (rng.randint(130, 200), rng.randint(180, 220), 240))
    pen = ImageDraw.Draw(picture)
    left = -rng.randint(0, 20)
    while left < WIDTH:
        width, top = rng.randint(30, 80), rng.randint(4, horizon - 16)
        pen.rectangle([left, top, left + width, horizon], fill=colour(rng, 50, 210))
        for x in range(left + 5, left + width - 6, 12):
            for y in range(top + 6, horizon - 10, 14):
                pen.rectangle([x, y, x + 5, y + 7], fill=rng.choice(["#fdf2b3", "#2c3e50"]))
        left += width + rng.randint(2, 24)
    pen.rectangle([0, horizon, WIDTH, horizon + 8], fill="#b8b4aa")
    pen.rectangle([0, horizon + 8, WIDTH, HEIGHT], fill=(rng.randint(60, 95),) * 3)
    middle = (horizon + HEIGHT) // 2
    for x in range(-rng.randint(0, 40), WIDTH, 48):
        pen.rectangle([x, middle, x + 24, middle + 2], fill="white")
    return picture


def draw_thing(pen: ImageDraw.ImageDraw, thing: Thing, paint: tuple[int, int, int]) -> None:
    def box(left: float, top: float, right: float, bottom: float) -> list[float]:
        width, height = thing.width - 1, thing.height - 1
        return [thing.x + left * width, thing.y + top * height, thing.x + right * width, thing.y + bottom * height]

    if thing.name == "Pedestrian":
        pen.ellipse(box(0.2, 0, 0.8, 0.22), fill="#d9a77c")
        pen.rectangle(box(0, 0.22, 1, 0.6), fill=paint)
        pen.rectangle(box(0.1, 0.6, 0.4, 1), fill="#1b2a49")
        pen.rectangle(box(0.6, 0.6, 0.9, 1), fill="#1b2a49")
    elif thing.name == "Cyclist":
        pen.ellipse(box(0, 0.65, 0.45, 1), outline="black", width=2)
        pen.ellipse(box(0.55, 0.65, 1, 1), outline="black", width=2)
        pen.rectangle(box(0.35, 0.2, 0.62, 0.8), fill=paint)
        pen.ellipse(box(0.38, 0, 0.66, 0.22), fill="#d9a77c")
    else:
        cabin = (0.2, 0.78) if thing.name == "Car" else (0, 0.85)
        pen.rounded_rectangle(box(cabin[0], 0, cabin[1], 0.5), 4, fill=paint)
        pen.rectangle(box(0.55, 0.1, cabin[1] - 0.05, 0.36), fill="#cfe8f7")
        pen.rounded_rectangle(box(0, 0.38, 1, 0.85), 4, fill=paint)
        pen.ellipse(box(0.12, 0.62, 0.3, 1), fill="black")
        pen.ellipse(box(0.7, 0.62, 0.88, 1), fill="black")


def draw_scene(number: int, split: str, visitor: str | None) -> Scene:
    rng = random.Random(number)
    horizon = rng.randint(70, 105)
    picture = draw_street(rng, horizon)
    pen = ImageDraw.Draw(picture)
    far_traffic = Thing("DontCare", rng.randint(10, WIDTH - 50), horizon - 2, 34, 8)
    for offset in (0, 18):
        draw_thing(pen, Thing("Car", far_traffic.x + offset, far_traffic.y, 16, 8), colour(rng, 60, 200))
    names = [*CLASSES, visitor or "Car"]
    rng.shuffle(names)
    things = []
    for lane, name in enumerate(names):
        width, height = SIZES[name]
        x = lane * WIDTH // LANES + rng.randint(2, WIDTH // LANES - width - 2)
        things.append(Thing(name, x, rng.randint(horizon + 10, HEIGHT - height - 4), width, height))
        draw_thing(pen, things[-1], colour(rng, 30, 255))
    return Scene(f"{number:06d}", split, picture, things, far_traffic)


def draw_scenes(visitors: dict[int, str]) -> list[Scene]:
    return [draw_scene(number, split, visitors.get(number)) for split in SPLITS for number in SPLITS[split]]


def put(path: Path, content: str | Image.Image) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_bytes(content.encode())
    else:
        content.save(path, quality=80, optimize=True)


def write_kitti(root: Path, scenes: list[Scene]) -> None:
    for scene in scenes:
        rows = []
        for thing in [*scene.things, scene.far_traffic]:
            box = " ".join(f"{side:.2f}" for side in (thing.x, thing.y, thing.x + thing.width, thing.y + thing.height))
            if thing.name == "DontCare":
                rows.append(f"DontCare -1 -1 -10 {box} -1 -1 -1 -1000 -1000 -1000 -10\n")
            else:
                size = f"{thing.height / 20:.2f} 1.60 {abs(thing.width) / 16:.2f}"
                place = f"{(thing.x - WIDTH / 2) / 20:.2f} 1.65 {(HEIGHT - thing.y) / 5:.2f}"
                rows.append(f"{thing.name} 0.00 0 0.00 {box} {size} {place} 0.00\n")
        put(root / f"training/label_2/{scene.stem}.txt", "".join(rows))
        put(root / f"training/image_2/{scene.stem}.png", scene.picture)
    for split in SPLITS:
        put(root / f"ImageSets/{split}.txt", "".join(f"{scene.stem}\n" for scene in scenes if scene.split == split))


def write_voc(root: Path, scenes: list[Scene]) -> None:
    for scene in scenes:
        objects = "".join(
            f"  <object>\n    <name>{thing.name}</name>\n    <pose>Unspecified</pose>\n"
            "    <truncated>0</truncated>\n    <difficult>0</difficult>\n"
            f"    <bndbox><xmin>{thing.x + 1}</xmin><ymin>{thing.y + 1}</ymin>"
            f"<xmax>{thing.x + thing.width}</xmax><ymax>{thing.y + thing.height}</ymax></bndbox>\n  </object>\n"
            for thing in scene.things
        )
        size = f"  <size><width>{WIDTH}</width><height>{HEIGHT}</height><depth>3</depth></size>\n"
        head = f"<annotation>\n  <filename>{scene.stem}.jpg</filename>\n{size}"
        put(root / f"Annotations/{scene.stem}.xml", f"{head}{objects}</annotation>\n")
        put(root / f"JPEGImages/{scene.stem}.jpg", scene.picture)
    for split in SPLITS:
        stems = "".join(f"{scene.stem}\n" for scene in scenes if scene.split == split)
        put(root / f"ImageSets/Main/{split}.txt", stems)


def write_yolo(root: Path, scenes: list[Scene]) -> None:
    names = "".join(f"  {at}: {name}\n" for at, name in enumerate(CLASSES))
    put(root / "data.yaml", f"train: images/train\nval: images/val\nnames:\n{names}")
    for scene in scenes:
        rows = [
            f"{CLASSES.index(thing.name)} {(thing.x + thing.width / 2) / WIDTH:.6f} "
            f"{(thing.y + thing.height / 2) / HEIGHT:.6f} {thing.width / WIDTH:.6f} {thing.height / HEIGHT:.6f}\n"
            for thing in scene.things
        ]
        put(root / f"labels/{scene.split}/{scene.stem}.txt", "".join(rows))
        put(root / f"images/{scene.split}/{scene.stem}.jpg", scene.picture)


def coco_document(scenes: list[Scene]) -> dict:
    images = [
        {"id": int(scene.stem) + 1, "file_name": f"{scene.stem}.jpg", "width": WIDTH, "height": HEIGHT}
        for scene in scenes
    ]
    annotations = []
    for image, scene in zip(images, scenes, strict=True):
        for thing in scene.things:
            x, y, right, bottom = thing.x, thing.y, thing.x + thing.width, thing.y + thing.height
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image["id"],
                    "category_id": CLASSES.index(thing.name) + 1,
                    "bbox": [x, y, thing.width, thing.height],
                    "area": thing.width * thing.height,
                    "iscrowd": 0,
                    "segmentation": [[x, y, right, y, right, bottom, x, bottom]],
                }
            )
    categories = [{"id": at, "name": name, "supercategory": "traffic"} for at, name in enumerate(CLASSES, 1)]
    return {"categories": categories, "images": images, "annotations": annotations}


def write_coco(root: Path, scenes: list[Scene], is_broken: bool = False) -> None:
    for split in SPLITS:
        document = coco_document([scene for scene in scenes if scene.split == split])
        if is_broken and split == "train":
            document["annotations"][2]["category_id"] = -1
            document["annotations"][9]["id"] = 9
            document["annotations"][14]["bbox"][2] = 0
            del document["annotations"][21]["segmentation"][0][4:]
        arrays = [f'"{key}": [\n' + ",\n".join(map(json.dumps, records)) + "\n]" for key, records in document.items()]
        info = '"info": {"description": "Street scenes drawn by sample_data/draw.py"}'
        put(root / f"annotations/instances_{split}.json", "{" + ",\n".join([info, *arrays]) + "}\n")
    for scene in scenes:
        put(root / f"images/{scene.split}/{scene.stem}.jpg", scene.picture)


def with_thing(scenes: list[Scene], number: int, position: int, **changes: float) -> list[Scene]:
    things = list(scenes[number].things)
    things[position] = replace(things[position], **changes)
    return [replace(scene, things=things) if scene is scenes[number] else scene for scene in scenes]


def write_broken(root: Path) -> None:
    """Each dataset has a few of the faults that people meet in its format."""
    scenes = draw_scenes({})
    write_coco(root / "coco", scenes, is_broken=True)
    (root / "coco/images/val/000007.jpg").unlink()

    # A model of three classes has no label for a van or a truck.
    write_kitti(root / "kitti", with_thing(draw_scenes({1: "Van", 2: "Truck", 7: "Van"}), 4, 1, width=-20))

    write_voc(root / "voc", with_thing(with_thing(scenes, 2, 0, width=1, height=1), 5, 3, x=WIDTH + 30))
    picture = root / "voc/JPEGImages/000003.jpg"
    picture.write_bytes(picture.read_bytes()[: picture.stat().st_size // 2])
    label = root / "voc/Annotations/000006.xml"
    put(label, label.read_text().replace(f"<width>{WIDTH}<", f"<width>{WIDTH * 2}<"))

    write_yolo(root / "yolo", [*scenes[:8], replace(scenes[1], stem="000008", split="val")])  # a leak
    label = root / "yolo/labels/train/000002.txt"
    put(label, "3" + label.read_text()[1:])
    label = root / "yolo/labels/train/000004.txt"
    put(label, label.read_text() + "0 212 140 62 28\n")


def main(root: Path) -> None:
    for folder in ("sound", "broken"):
        shutil.rmtree(root / folder, ignore_errors=True)
    for name, write in {"coco": write_coco, "kitti": write_kitti, "voc": write_voc, "yolo": write_yolo}.items():
        write(root / "sound" / name, draw_scenes({}))
    write_broken(root / "broken")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
