"""Audit of observed against expected deaths."""
