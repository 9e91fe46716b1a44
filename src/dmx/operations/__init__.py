"""What users can ask for. An MCP tool and its CLI command share one function here."""
