"""Readers for trial tables, which have one row per trial."""
