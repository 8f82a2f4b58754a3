"""Overlays: private, writable views of the roots that last between calls."""
