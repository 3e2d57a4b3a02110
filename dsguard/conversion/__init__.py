"""Converting a dataset to another format, with every loss counted."""
