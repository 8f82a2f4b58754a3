"""Registration of the server and the hook with MCP clients, and health checks of both."""
