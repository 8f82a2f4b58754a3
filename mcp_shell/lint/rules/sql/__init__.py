"""Rules for SQL queries."""
