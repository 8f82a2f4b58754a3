"""Rules for arithmetic and comparisons."""
