"""The code that runs inside a training process, watches it, and writes down what it sees.

A training command has its own interpreter, perhaps an old one that lacks dsguard, so this package is loaded
by path. It may use only relative imports, torch, and the standard library of Python 3.8.
"""
