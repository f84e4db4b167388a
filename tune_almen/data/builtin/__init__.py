"""The built-in tasks, and the download of their official files."""
