"""Failures that the user can cure. Any other exception is a fault in Liftwatch."""


class InputError(Exception):
    """A file, setting or message is wrong. The text names the place and the cure."""


class BadData(InputError):
    """One row or window cannot be diagnosed. The text becomes the diagnosis's `reason`."""
