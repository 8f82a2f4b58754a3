"""Readers for the result files of other harnesses, with one module per format.

To add a format, define a `HarnessFormat` in its module and list it in `formats.py`.
"""
