"""The Patient view: data entry, results and report export for one patient."""
