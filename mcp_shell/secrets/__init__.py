"""Secret file patterns, detection of secret values, and masking."""
