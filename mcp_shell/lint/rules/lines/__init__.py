"""Rules about counting lines and selecting line ranges."""
