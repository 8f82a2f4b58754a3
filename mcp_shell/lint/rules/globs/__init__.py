"""Rules for globs, whether the shell expands them or a program matches them."""
