"""Reports: one self-contained HTML file from results or a table."""
