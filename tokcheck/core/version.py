"""This is the version of tokcheck, which the build reads too."""

__version__ = "0.1.0"
