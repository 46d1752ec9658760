"""Mortality review: a panel's decisions, persisted across registry exports."""
