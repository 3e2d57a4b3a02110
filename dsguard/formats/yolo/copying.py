"""Copying part of a YOLO dataset, with a config that leads to the copy and not back to the source."""

from functools import partial
from pathlib import Path

from dsguard.core.dataset import Dataset
from dsguard.core.files import inside
from dsguard.formats.common import label_folders
from dsguard.formats.common.text import read_lines, write_text
from dsguard.formats.yolo.config import as_yaml
from dsguard.formats.yolo.layout import YoloFiles


def copy_labels(data: Dataset, root: Path) -> None:
    label_folders.copy_label_files(data, root, partial(label_folders.kept_lines, data))
    layout = data.source.layout_as(YoloFiles).layout
    if layout is None:
        return
    config, paths = layout.config, data.images["path"].to_pylist()
    places = {key: [root.absolute() / inside(place) for place in found] for key, found in layout.places.items()}
    for _, folder in layout.image_folders:
        (root / inside(folder)).mkdir(parents=True, exist_ok=True)
    for each in layout.lists:
        if each.path != config.path:
            found = filter(None, (paths[row] for row in data.splits.get(each.name, ())))
            write_text(root / inside(each.path), "".join(f"{root.absolute() / inside(p)}\n" for p in found))
    for path in layout.places.get("names", ()):
        write_text(root / inside(path), "\n".join(read_lines(data.source.storage, path)))

    if config.is_darknet:
        text = f"classes = {len(data.categories)}\n" + "".join(f"{key} = {found[0]}\n" for key, found in places.items())
    else:
        document: dict[str, object] = {key: [str(place) for place in found] for key, found in places.items()}
        document["names"] = dict(
            zip(data.categories["id"].to_pylist(), data.categories["name"].to_pylist(), strict=True)
        )
        document |= {"kpt_shape": list(config.keypoint_shape)} if config.keypoint_shape else {}
        document |= {"flip_idx": config.flip_order} if config.flip_order else {}
        text = as_yaml(document)
    write_text(root / inside(config.path), text)
