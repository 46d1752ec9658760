"""Comparison of tree methods on the same folds."""

from traumasurv.evaluation.comparison.analysis import compare

__all__ = ["compare"]
