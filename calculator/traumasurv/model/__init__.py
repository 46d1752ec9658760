"""Survival models: training, storage and prediction."""
