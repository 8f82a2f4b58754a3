"""Declarations of the known programs. The policy decides which are allowed."""
