"""Classification of a program's arguments as options, patterns, scripts and paths."""
