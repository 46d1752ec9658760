"""Validation and cross-validation of models."""

from traumasurv.evaluation.validation.analysis import validate

__all__ = ["validate"]
