"""Sandboxing and process management: real bash, kept read-only by the kernel."""
