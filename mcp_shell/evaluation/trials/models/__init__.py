"""Model providers, and the scripted agent that simulates a model."""
