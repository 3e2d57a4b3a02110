"""The package's version, apart from the top package so that any layer can import it."""

VERSION = "0.1.0"
