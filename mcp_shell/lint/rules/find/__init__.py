"""Rules for file lists: find and xargs."""
