"""The page that `--html` writes: one file, which works offline. Importing this is cheap until a page is drawn."""

from dsguard.output.html.page import page_for

__all__ = ["page_for"]
