"""A Bayesian sum of small, optionally monotone trees, sampled by probit backfitting."""
