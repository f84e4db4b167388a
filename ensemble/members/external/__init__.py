"""Members that other tools made, read from their files."""
