"""Reading and preparing tasks."""
