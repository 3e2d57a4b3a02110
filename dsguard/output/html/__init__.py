"""The page that `--html` writes: one file, which works offline. Importing this is cheap until a page is drawn."""
