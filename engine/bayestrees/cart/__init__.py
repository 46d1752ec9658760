"""Single Bayesian trees, by the reversible-jump sampler of Schetinin, Jakaite and Krzanowski (2013)."""
