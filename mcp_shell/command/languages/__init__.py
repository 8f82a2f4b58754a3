"""Parsers for the embedded languages that programs take as arguments."""
