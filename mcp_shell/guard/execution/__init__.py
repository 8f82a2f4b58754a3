"""Runs an allowed command, and captures its output and the commands that bash executed."""
