"""Rules for fields, field separators and invisible bytes."""
