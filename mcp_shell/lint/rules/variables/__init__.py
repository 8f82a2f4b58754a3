"""Rules about variables that do not have the intended value."""
