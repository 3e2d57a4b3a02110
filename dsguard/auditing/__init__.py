"""Comparing labels with pixels. `stage.py` gives the order, and docs/auditing.md the method."""
