"""Computation of metrics from calls and trials. This package starts no processes."""
