"""Rules about quoting, escaping and the expansion of unquoted text."""
