"""What trainers say when the data is at fault. Where a rule finds the fault, the cause has its name."""

from functools import partial

from dsguard.smoke.diagnosis.causes.cause import CHECK, SMOKE, Cause

_NO_ARRAY = "need at least one array to concatenate"
_data_cause = partial(Cause, confirm=CHECK)

DATA_CAUSES = (
    _data_cause(
        "num-classes-mismatch",
        "The head has another number of classes than the dataset.",
        "Set the head's num_classes from the class list; a config written for COCO keeps 80.",
        confirm=f"{CHECK} --num-classes N",
        specific=("does not matches the length of", "but the dataset only has # classes"),
    ),
    _data_cause(
        "empty-dataset",
        "No image is left to train on.",
        "Check the paths, and that the config's class names match the labels letter for letter. Loaders drop "
        "images that have no box of a listed class, and very small ones.",
        confirm=f"{CHECK} --classes A,B,C",
        specific=(
            _NO_ARRAY,
            "No valid data found in",
            "No valid images found",
            "No labels found in",
            "num_samples should be a positive integer value, but got num_samples=0",
        ),
    ),
    _data_cause(
        "unlisted-class",
        "A box has a class that the loader does not know.",
        "List the class, or rename or drop it: a conversion does so with --classes, --map and --drop-unlisted.",
        confirm=f"{CHECK} --classes A,B,C",
        specific=("KeyError: DontCare", "DontCare is not in list"),
        ambiguous=(_NO_ARRAY,),
    ),
    _data_cause(
        "no-usable-boxes",
        "An image has no boxes, and the loader gives the model a target of the wrong shape.",
        "Give such an image boxes of shape (0, 4), as `boxes.reshape(-1, 4)` does, or leave it out.",
        confirm=SMOKE,
        specific=(
            "Expected target boxes to be a tensor of shape [N, 4]",
            "No ground-truth boxes available for one of the images",
        ),
        ambiguous=("int object has no attribute shape",),
    ),
    _data_cause(
        "label-type",
        "The loader's labels are not 64-bit integers.",
        "Make them with dtype=torch.int64. An empty list becomes float32 unless you say so.",
        confirm=SMOKE,
        specific=("target labels must of int64 type",),
        ambiguous=("expected scalar type Long but found",),
    ),
    _data_cause(
        "non-finite-box",
        "A box's coordinate is NaN or infinite.",
        "Fix or drop the box.",
        specific=("cannot convert float NaN to integer", "cannot convert float infinity to integer"),
        ambiguous=("must be in [x0, y0, x1, y1] (corner) format", "Training has diverged", "Loss became infinite"),
    ),
    _data_cause(
        "box-outside-image",
        "A box lies outside its image, or is in pixels where fractions of the image belong.",
        "Clip the box, or convert the file's coordinates. Ultralytics drops the whole image for one such row.",
        specific=("non-normalized or out of bounds coordinates", "for bbox…to be in the range [0.0, 1.0]"),
    ),
    _data_cause(
        "malformed-record",
        "A label has the wrong number of fields, or text where a number belongs.",
        "Fix the record. Common reasons are a space in a class name, a decimal comma, and a fraction where "
        "the loader wants a whole number.",
        specific=(
            "labels require # columns",
            "contains empty bbox value",
            "in COCO json file is not supported",
            "KeyError: bbox",
            "KeyError: category_id",
        ),
        ambiguous=(
            "could not convert string to float",
            "invalid literal for int() with base 10",
            "ignoring corrupt image/label",
            "Wrong annotation",
        ),
    ),
    _data_cause(
        "unreadable-file",
        "A label file cannot be parsed.",
        "Export it again, as UTF-8. If it is a Git LFS pointer, run `git lfs pull`.",
        specific=("JSONDecodeError", "ElementTree.ParseError", "XMLSyntaxError"),
        ambiguous=("UnicodeDecodeError",),
    ),
    _data_cause(
        "duplicate-id",
        "An annotation id is used twice.",
        "Give each annotation an id of its own.",
        specific=("Annotation ids in…are not unique",),
    ),
    _data_cause(
        "unsafe-id",
        "Ids are text, and the loader or the evaluator needs whole numbers.",
        "Number the images and annotations from 1.",
        specific=("too many dimensions str", "in evaluateImg…could not convert string to float"),
        ambiguous=("could not convert string to float", "in loadImgs…KeyError", "in _load_image…KeyError"),
        regex=r"KeyError: '[a-z]'",  # pycocotools takes a text id for a list of its letters
    ),
    _data_cause(
        "missing-field",
        "The COCO file lacks `area`, `iscrowd` or `info`.",
        "Add the field.",
        specific=("KeyError: area", "KeyError: iscrowd", "KeyError: info"),
    ),
    _data_cause(
        "bad-polygon",
        "A polygon has under three points, or an odd count of numbers.",
        "Fix or drop the polygon. pycocotools takes four numbers for a box.",
        specific=(
            "Argument bb has incorrect type",
            "cannot reshape array of size # into shape (2)",
            "Cannot create a polygon from # coordinates",
        ),
        ambiguous=("input type is not supported",),
    ),
    _data_cause(
        "bad-rle",
        "A run-length mask has another size than its image, or runs that do not add up to it.",
        "Encode the mask again at the image's size.",
        specific=("Invalid RLE mask representation",),
        ambiguous=("stack expects each tensor to be equal size", "all input arrays must have the same shape"),
    ),
    _data_cause(
        "mixed-shapes",
        "Only some objects have a mask.",
        "Give every object a polygon, or train on boxes alone.",
        specific=(
            "labels mix segment and detection rows",
            "Segment dataset requires equal numbers of boxes and segments",
        ),
        ambiguous=("KeyError: segmentation",),
    ),
    _data_cause(
        "missing-image",
        "An image that the labels name is not there.",
        "Restore the file, fix its name, or remove its labels.",
        specific=(
            "file named…not found",
            "images not found, missing path",
            *(f"No such file or directory:….{kind}" for kind in ("jpg", "jpeg", "png", "bmp", "tif", "webp")),
        ),
        ambiguous=("failed to load image", "can't open/read file"),
    ),
    _data_cause(
        "corrupt-image",
        "An image does not decode in full.",
        "Replace the file, or remove it with its labels.",
        specific=(
            "image file is truncated",
            "Image is incomplete or truncated",
            "cannot identify image file",
            "broken data stream when reading image file",
        ),
        ambiguous=("failed to load image", "corrupt JPEG", "Premature end of JPEG file"),
    ),
    _data_cause(
        "size-mismatch",
        "An image's declared size is not its real one.",
        "Fix the declared size. If width and height are swapped, the image has an EXIF rotation.",
        specific=("Mismatched image shape",),
    ),
    _data_cause(
        "unusual-image-mode",
        "An image is grey or has an alpha channel, and the loader keeps its channels.",
        'Convert on loading: `Image.open(path).convert("RGB")`, or `decode_image(path, mode="RGB")`.',
        specific=("output with shape [1, #, #] doesn't match the broadcast shape [3,",),
        ambiguous=(
            "The size of tensor a (4) must match the size of tensor b (3) at non-singleton dimension",
            "to have 3 channels, but got # channels instead",
        ),
    ),
)
