"""What `audit` reports. Each is a suspicion for a person to review, so none has a fix of its own."""

from dsguard.core.report import Severity
from dsguard.rules import identity
from dsguard.rules.context import rule

labels_miss_objects = rule(
    "labels-miss-objects",
    Severity.ERROR,
    "{split fits|splits fit} the pictures far better when read another way",
    """In an audit, another reading of a split's numbers fits the pixels far better: another box formula, a flip, or
    classes that are numbered differently from training.

    Nothing crashes. The model learns from boxes on background, or is scored against the wrong classes.

    Fix: Correct the export or the script that wrote these labels, and write them again.
    """,
    needs_audit=True,
    identity_has_file=False,
)
suspect_pairing = rule(
    "suspect-pairing",
    Severity.WARNING,
    "{image|images} may have the labels of another picture",
    """In an audit, an image's boxes lie where it has no objects, and its objects have no boxes.

    The model learns background as objects, and objects as background.

    Fix: Look at the picture. Give it its own labels, or remove it.
    """,
    identity=[identity.record, identity.boxes_of_image],
    needs_audit=True,
)
suspect_class = rule(
    "suspect-class",
    Severity.WARNING,
    "{box|boxes} may have the wrong class",
    """In an audit, a box looks like the boxes of another class more than like those of its own.

    The model learns to confuse the two classes, and is marked wrong where it is right.

    Fix: Look at the picture. Change the class, or keep it.
    """,
    needs_audit=True,
)
suspect_missing_box = rule(
    "suspect-missing-box",
    Severity.WARNING,
    "{object|objects} may have no box",
    """In an audit, a part of an image looks like the labelled objects, and no box, crowd or ignore region covers it.

    The model learns the object as background, and is marked wrong where it finds it.

    Fix: Look at the picture. Add the box, or leave it out.
    """,
    needs_audit=True,
)
suspect_box = rule(
    "suspect-box",
    Severity.WARNING,
    "{box|boxes} may be badly placed",
    """In an audit, a box is beside its object, far too large or small for it, or on no object at all.

    The model learns to draw loose boxes, or to see objects in background.

    Fix: Look at the picture. Move the box, remove it, or keep it.
    """,
    needs_audit=True,
)
poor_image = rule(
    "poor-image",
    Severity.NOTE,
    "{image is|images are} far more blurred, dark or bright than the rest",
    """In an audit, an image is far more blurred, dark or bright than the others of its dataset.

    Its objects may not be visible at all. If the model will meet such pictures, they are worth keeping.

    Fix: Look at the picture. Replace it, remove it, or keep it.
    """,
    identity=[identity.record, identity.column("digest")],
    needs_audit=True,
)
