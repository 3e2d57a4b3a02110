"""From a path to a dataset: find the root and the format, read the labels, then find and open the images."""

from dsguard.loading.assembling import load_dataset

__all__ = ["load_dataset"]
