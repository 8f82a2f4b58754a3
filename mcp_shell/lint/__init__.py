"""Lint rules that detect misleading results, and the engine that runs them."""
