"""Trauma survival calculator.

>>> import traumasurv
>>> traumasurv.load_model("india").assess(age=45, gender="male", head=4)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from traumasurv.errors import InputError

__version__ = "2.1.0"
__all__ = [
    "InputError",
    "adapt",
    "audit",
    "cross_validate",
    "load_model",
    "read_cohort",
    "save_model",
    "simulate",
    "summary",
    "train",
    "validate",
]

INTENDED_USE = (
    "For research, audit and teaching. Not a medical device, and not a basis for triage or for limiting "
    "treatment."
)

if TYPE_CHECKING:
    from traumasurv.library import (
        adapt,
        audit,
        cross_validate,
        load_model,
        read_cohort,
        save_model,
        simulate,
        summary,
        train,
        validate,
    )
else:  # import lazily, so that the commands start quickly

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("traumasurv.library"), name)

    def __dir__():
        return __all__
