"""The Model view: model card, validation on the open cohort, adaptation and training."""
