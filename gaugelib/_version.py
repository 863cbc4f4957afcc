"""The version, where the build and every subpackage can read it without the package root."""

__version__ = "0.4.0"
