"""Starting the processes of a run, watching them, and cleaning up after them."""
