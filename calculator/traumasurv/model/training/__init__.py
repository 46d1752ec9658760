"""Training a model on a cohort, and adapting an existing model to one."""
