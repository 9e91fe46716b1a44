"""The outside world: files, processes, git, GitHub and Jira."""
