"""The data model, exceptions, and text, JSON and YAML utilities that all layers share."""
