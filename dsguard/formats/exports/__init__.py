"""What labelling tools export. These are read and never written, and are small enough to read object by object."""
