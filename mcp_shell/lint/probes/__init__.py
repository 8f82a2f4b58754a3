"""Probes: the queries about files that lint rules make. See `LintContext.run_probe`."""
