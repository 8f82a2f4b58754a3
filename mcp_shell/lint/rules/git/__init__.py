"""Rules for git commands."""
