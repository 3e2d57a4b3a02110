"""Writing a dataset: whole or not at all, with every loss counted, and read back."""
