"""The Cohort view and cohort file loading."""
