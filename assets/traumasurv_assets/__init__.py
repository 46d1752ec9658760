"""The icon, the typeface and the synthetic demonstration cohort."""
