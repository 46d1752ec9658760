"""Validation and comparison of models, and audit of hospitals' outcomes."""
