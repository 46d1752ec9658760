"""Bayesian tree ensembles for a binary outcome."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["SingleTreeClassifier", "TreeSumClassifier"]

if TYPE_CHECKING:
    from bayestrees.classifier import SingleTreeClassifier, TreeSumClassifier
else:  # import lazily, so that using only the samplers does not load scikit-learn

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("bayestrees.classifier"), name)

    def __dir__():
        return __all__
