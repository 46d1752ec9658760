"""Compilation with numba: decorators, the kernel cache and low-level primitives."""
