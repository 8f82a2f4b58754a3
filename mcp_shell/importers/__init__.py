"""Readers for stored inputs: traces, agent logs, trial tables and runs."""
