"""The one exception that is the user's to fix."""


class FaceparseError(Exception):
    """Something the caller gave cannot be used. The message is one line that names the cause."""
