"""The audit dialog for the open cohort."""
