"""Parsers that extract shell calls from agent logs, with one module per format.

To add a format, subclass `LogParser` and list the class in `formats.py`.
"""
