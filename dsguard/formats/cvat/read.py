"""Reading CVAT's XML: `<image>` elements with their shapes, `<track>` elements, or both."""

import re
import xml.etree.ElementTree as ET
from collections import Counter, defaultdict
from collections.abc import Mapping

from dsguard.core.dataset import Dataset
from dsguard.core.diagnostics import SourceLocation
from dsguard.core.files import IMAGE_SUFFIXES, Storage, base_name, is_image_name, stem
from dsguard.core.roles import DEFAULT_SPLIT, folder_split
from dsguard.formats.base import Evidence, FormatMatch, PassedOver, Tree
from dsguard.formats.common import label_folders, xml
from dsguard.formats.common.collector import MALFORMED, Collector
from dsguard.formats.common.text import Oddities, UnreadableError, read_bytes, read_whole, sniff
from dsguard.formats.cvat import tracks, video
from dsguard.formats.cvat.labels import Declared, read_labels
from dsguard.formats.cvat.shapes import Placed, read_shapes
from dsguard.images.index import is_label_image
from dsguard.storage import read_each

_HEAD_BYTES = 1 << 20
_IMAGE_NAME, _FRAME = re.compile(r'<image\b[^>]*?\bname="([^"]*)"'), re.compile(r' frame="(\d{1,9})"')
_NO_SUBSET = "default"


def detect(tree: Tree) -> FormatMatch:
    files, videos, damaged = {}, {}, list[str]()
    for paths in tree.candidates(".xml").values():
        # Opening every file of a large VOC folder would double its cost. Its reader reports any that is not VOC.
        is_voc = len(paths) >= 50 and set(label_folders.sample_kinds(tree, paths, xml.root_tag)) == {"annotation"}
        paths = [path for path in paths if stem(path) == "annotations" or not is_voc]
        heads = read_each(tree.storage, lambda path: tree.head(path, _HEAD_BYTES) or b"", paths)
        for path, head in zip(paths, heads, strict=True):
            if (tag := xml.root_tag(head)) != "annotations":
                damaged += [] if tag else [path]
            elif b"<track " in head and b"<image " not in head:
                videos[path] = folder_split(path.removesuffix(".xml"))
            elif re.search(r"<(image |version>|meta>)", sniff(head)):
                files[path] = folder_split(path.removesuffix(".xml"))
    why = PassedOver("CVAT for video, beside CVAT for images: give it as the path")
    passed_over, yields, files = dict.fromkeys(videos if files else (), why), not files, files or videos
    files |= dict.fromkeys(label_folders.named_like(damaged, files))
    return FormatMatch(Evidence.EXPORT if files else Evidence.NONE, files, passed_over, yields=yields)


def stated_images(storage: Storage, path: str) -> list[str]:
    head = sniff(read_bytes(storage, path, 0, _HEAD_BYTES))
    frames = (video.frame_stem(int(frame)) for frame in dict.fromkeys(_FRAME.findall(head)))
    return _IMAGE_NAME.findall(head) or [name + suffix for name in frames for suffix in (".png", ".jpg")]


def read(tree: Tree, found: FormatMatch) -> Dataset:
    reader, declared = _Reader(tree, found), Declared()
    gathered = reader.gathered
    for path, split in found.files.items():
        try:
            content, oddities = read_whole(tree.storage, path), Oddities()
            root, lines = xml.parse(content, oddities, tree.storage.encoding, "annotations")
            gathered.faults += oddities.faults(path)
            read_labels(root, gathered.classes, declared)
            is_video = root.find("image") is None and root.find("track") is not None
            (reader.read_video if is_video else reader.read_images)(path, split, root, lines)
        except UnreadableError as error:
            gathered.faults.append(error.fault(path))
    data = gathered.dataset(layout=declared).with_remarks(*tracks.remarks(reader.notes))
    keys = zip(*(data.images[column].to_pylist() for column in ("file", "split", "file_name")), strict=True)
    return data.with_images(listed_path=[reader.frame_paths.get(key) for key in keys])


class _Reader:
    def __init__(self, tree: Tree, found: FormatMatch) -> None:
        self.gathered, self.notes = Collector(tree), Counter[str]()
        self._frame_files, self._suffixes = (
            video.FrameFiles(tree.image_listing, found.files),
            dict[str, str](),
        )
        self.frame_paths: dict[tuple[str, str, str], str | None] = {}
        """By label file, split and name. Pairing is slow to find them when many clips have the same names."""
        self._written_splits = tree.manifest.splits if tree.manifest else []
        for path in tree.image_listing.files(*IMAGE_SUFFIXES):
            if not is_label_image(path):
                self._suffixes.setdefault(stem(path), path[path.rindex(".") :])

    def _with_suffix(self, name: str) -> str:
        """The frames of a video have none."""
        return name if is_image_name(name) else name + self._suffixes.get(base_name(name), "")

    def _split(self, subset: str, of_file: str | None) -> str:
        return subset if subset != _NO_SUBSET or subset in self._written_splits else of_file or DEFAULT_SPLIT

    def read_images(self, path: str, split: str | None, root: ET.Element, lines: Mapping[ET.Element, int]) -> None:
        gathered, images = self.gathered, root.findall("image")
        subset, tracked = root.findtext("meta/*/subset") or _NO_SUBSET, self._tracked(path, root, images, lines)
        for image in images:
            place = SourceLocation(path, lines[image])
            shapes = [*(Placed(lines[each], each) for each in image), *tracked.get(image, ())]
            try:
                size = image.attrib["width"], image.attrib["height"]
                name = self._with_suffix(image.attrib["name"])
                gathered.add_image(place, name, size, self._split(image.get("subset") or subset, split))
            except MALFORMED as error:
                gathered.reject(place, "image", error, image.attrib)
                gathered.unread["shapes-of-malformed-images"] += len(shapes)
                continue
            read_shapes(gathered, path, shapes, size)

    def _tracked(
        self, path: str, root: ET.Element, images: list[ET.Element], lines: Mapping[ET.Element, int]
    ) -> dict[ET.Element, list[Placed]]:
        """A track's frames are the images' ids, if those tell them apart."""
        if not (elements := root.findall("track")):
            return {}
        by_frame = {int(own): image for image in images if re.fullmatch(r"[0-9]{1,9}", own := image.get("id", ""))}
        if len(by_frame) < len(images):
            self.gathered.unread["video-tracks"] += len(elements)
            return {}
        keys = [tracks.keys_of(self.gathered, path, track, lines) for track in elements]
        shapes, _ = tracks.Timeline(self.gathered, path, root, self.notes).shapes(keys, sorted(by_frame))
        return {by_frame[frame]: each for frame, each in shapes.items()}

    def read_video(self, path: str, split: str | None, root: ET.Element, lines: Mapping[ET.Element, int]) -> None:
        gathered, tasks = self.gathered, video.tasks_of(root)
        by_task: defaultdict[str | None, list[list[tracks.Key]]] = defaultdict(list)
        for track in root.findall("track"):
            if (task_id := next(iter(tasks)) if len(tasks) == 1 else track.get("task_id")) in tasks:
                by_task[task_id].append(tracks.keys_of(gathered, path, track, lines))
            else:
                error = ValueError("its task_id is not one of the project's tasks")
                gathered.reject(SourceLocation(path, lines[track]), "track", error, track.attrib)
        timeline, has_subsets = tracks.Timeline(gathered, path, root, self.notes), root.find("meta/project") is not None
        for task_id, task in tasks.items():
            frames = video.numbered(task, {key.frame for keys in by_task[task_id] for key in keys if key.is_visible})
            timeline.allow(len(frames))
            shapes, deleted = timeline.shapes(by_task[task_id], frames)
            files = self._frame_files.names(path, task, frames, has_subsets)
            deleted |= files.absent.difference(shapes)
            self.notes.update({"deleted-frames": len(deleted), "ordered-frames": len(frames) * files.is_by_order})
            place, own_split = SourceLocation(path, lines[task.element]), self._split(task.subset, split)
            sequence = task.name or path.removesuffix(".xml")
            for frame in (frame for frame in frames if frame not in deleted):
                gathered.add_image(place, files.names[frame], task.size, own_split, sequence=sequence, frame=frame)
                self.frame_paths[path, own_split, files.names[frame]] = files.paths.get(frame)
                read_shapes(gathered, path, shapes.get(frame, ()), task.size)
