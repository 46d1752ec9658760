"""Reports of results, as text and as PDF pages."""
