"""Reading an image again, which may be hours after the scan."""

from dsguard.core.errors import UsageError
from dsguard.core.files import Storage
from dsguard.core.wording import reason
from dsguard.images.facts import digest_of


def content_of(storage: Storage, path: str, digest: int) -> bytes:
    """Only what the scan saw, or its features would be kept under the digest of another picture."""
    try:
        content = storage.read(path)
    except OSError as error:
        raise UsageError(f"{path} can no longer be read: {reason(error)}") from error
    if digest_of(content) != digest:
        raise UsageError(f"{path} has changed since it was checked: run the audit again")
    return content
