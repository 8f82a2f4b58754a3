"""Lint rules, one per module. `lint.triggers` lists them."""
