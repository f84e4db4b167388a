"""What a search shows and logs: its plan, its progress and its result."""
