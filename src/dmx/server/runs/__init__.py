"""Runs on the server: the service that every entry point calls, and the workers that do the work."""
