# `readonly`, with the limits that a large build needs.
version: 2
extends: readonly

limits: {memory_mb: 4096, memory_percent: 75, scratch_mb: 8192}
