"""The shipped survival models."""
