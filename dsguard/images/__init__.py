"""Finding a dataset's image files, and learning what is in them."""
