"""Code used only to build the shipped models and the ICD-10 table."""
