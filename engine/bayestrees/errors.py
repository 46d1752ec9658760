"""The engine's exceptions."""


class InvalidModelError(ValueError):
    """A fitted model's arrays or metadata violate one of its invariants."""
