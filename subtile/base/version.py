"""The release number. It lives here so that a checkout that was never installed knows it too."""

__version__ = "0.2.0"
