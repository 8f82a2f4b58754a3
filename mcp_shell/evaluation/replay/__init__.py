"""Replay of recorded calls through the current guard, to detect results that changed."""
