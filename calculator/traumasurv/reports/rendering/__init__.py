"""The blocks of a report, and their rendering as text, JSON, PDF and spreadsheets."""
