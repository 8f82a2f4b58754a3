"""The run directory that `mcp-shell eval` writes."""
