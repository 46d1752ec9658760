"""Parsers for cell values, and for the inputs and outcome that derive from several columns."""
