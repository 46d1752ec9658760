"""Explanations of predictions: Shapley contributions, what-if curves and a surrogate tree."""
