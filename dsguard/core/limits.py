"""Where dsguard stops reading. Each is far above real data, and keeps a hostile file from exhausting the machine."""

MIB = 1 << 20

LABEL_FILE_BYTES = 64 * MIB
"""A KITTI, YOLO or VOC file, which labels one image."""
LINE_BYTES = 4 * MIB
CALIBRATION_BYTES = 1 * MIB
POINT_CLOUD_BYTES = 256 * MIB
CONFIG_BYTES = 1 * MIB
CONFIG_FILES = 100
"""A trainer's config and its base files."""
CONFIG_VALUES = 1_000_000
"""What one of those files may compute, or expand to."""
WHOLE_FILE_BYTES = 2048 * MIB
"""Any other file that is read whole: an image, a list, a labelling tool's export. COCO is read in slices."""
PIECE_BYTES = 8 * MIB
"""Of a file that is only copied, which may be of any size."""
JSON_VALUE_BYTES = 512 * MIB
"""One record of a COCO file, or one of its members other than the three arrays."""
XML_DEPTH = 32
IMPLIED_RECORDS = 2_000_000
"""The frames, and the shapes between keyframes, that one file of tracks stands for without listing them."""
IMAGE_PIXELS = 1 << 30
DECODED_PIXELS = 178_956_970
"""Pillow refuses more, so of a larger image only the header is read."""
DECODING_SECONDS = 120
ARCHIVE_EXPANSION = 200
ARCHIVE_FREE_BYTES = 64 * MIB
"""Up to this size, a member or an archive may expand by any factor."""


def size(count: int) -> str:
    return f"{count // MIB:,} MiB"
