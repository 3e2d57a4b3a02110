"""What the tests of csv, openimages and huggingface share."""

import dsguard
from tests import builders as b


def loaded(root, files, **options):
    return dsguard.load(b.put_all(root, files), labels_only=True, **options)


def boxes(data):
    """Each one's image, class and corners, in the files' order."""
    names, images = data.categories["name"].to_pylist(), data.images["file_name"].to_pylist()
    return [
        (images[row["image"]], names[row["category"]], *(row[side] for side in ("x0", "y0", "x1", "y1")))
        for row in data.annotations.to_pylist()
    ]


def errors(root, files, **options):
    report = dsguard.check(b.put_all(root, files), labels_only=True, **options)
    return [(each.place, each.message) for each in report.findings if each.severity == "error"]


def remarks(data):
    return "\n".join(data.source.remarks)
