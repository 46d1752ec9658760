"""Multiple imputation: each model draw samples the missing inputs conditional on the known ones."""
