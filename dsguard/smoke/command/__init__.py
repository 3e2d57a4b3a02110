"""Testing a training command: how far it must get, on a copy of what size, and what to say of the result."""
