"""Grading of a trial from its stored files, without starting a process or calling a model."""
