"""The repo's own files: settings, ticket files, memory, skills, shared sources and IDE files."""
