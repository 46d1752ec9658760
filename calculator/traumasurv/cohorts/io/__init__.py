"""Readers that load a delimited file, workbook or DataFrame as a sheet of text cells."""
