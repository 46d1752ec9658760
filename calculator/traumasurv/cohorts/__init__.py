"""Reading, validation, simulation and export of patient cohorts."""
