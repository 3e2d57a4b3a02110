"""What is done with a dataset once it is read: convert, fix and stats."""
