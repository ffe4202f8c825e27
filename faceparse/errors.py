"""The exceptions that reach the user."""


class FaceparseError(Exception):
    """Something the caller gave cannot be used. The message is one line that names the cause."""


class UnexpectedError(FaceparseError):
    """A worker met an error in faceparse itself. Its traceback is attached as a note."""

    def __init__(self, message: str, traceback: str | None) -> None:
        super().__init__(message)
        self.add_note(traceback or "")
