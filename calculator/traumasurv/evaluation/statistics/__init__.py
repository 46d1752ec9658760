"""Statistical routines on arrays, independent of models and cohorts."""
