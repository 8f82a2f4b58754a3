"""The results of checks: test runs, builds, type checks and lints."""
