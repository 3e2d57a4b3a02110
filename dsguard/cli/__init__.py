"""The command line: parse, call the API, print, exit. Commands import the API late, so that `--help` is quick."""

from dsguard.cli.process import main

__all__ = ["main"]
