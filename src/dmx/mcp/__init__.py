"""The MCP entry point."""
