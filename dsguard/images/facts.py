"""What a scan finds in an image. It is apart from the decoders, so that a cached run does not import them."""

from typing import NamedTuple

import xxhash


class ImageFacts(NamedTuple):
    """Named as the columns that they fill, but for `oddity`."""

    actual_width: int | None = None
    actual_height: int | None = None
    orientation: int | None = None
    encoding: str | None = None
    mode: str | None = None
    damage: str | None = None
    digest: int | None = None
    thumbnail: bytes | None = None
    blank: bool | None = None
    oddity: str | None = None


def digest_of(content: bytes) -> int:
    return xxhash.xxh3_64_intdigest(content) - 2**63
