"""Rules for an agent's own shell, where it differs from bash with GNU tools."""
