"""Rules for empty results that are false negatives."""
