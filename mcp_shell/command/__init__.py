"""Static analysis of a command: its programs, argument values and working directories."""
