"""Exceptions whose messages the user interfaces show verbatim."""


class InputError(ValueError):
    """An error that the user can correct. The message names the cause and the remedy.

    `code` identifies the cause whatever the wording. A message names a library parameter in backticks.
    """

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code
