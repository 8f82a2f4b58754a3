"""Rules about differences between shells, and between versions of bash."""
