"""Rules for tests, builds and lints whose result is not what the exit status suggests."""
