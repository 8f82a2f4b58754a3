"""Repeated execution of a suite's tasks against a model, stored as a run for scoring."""
