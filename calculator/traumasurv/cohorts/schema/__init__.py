"""Inference of each column's role and codes from its header and values, a preset, or the user's mapping."""
