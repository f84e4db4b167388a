"""The locks that a search's writer and its uploader both know."""

import threading

LOCK_FILE = ".search.lock"
"""In a run folder. The search that runs there holds it."""
CHANGING = threading.RLock()
"""Held while a record is saved. A thread that lists a run for an upload holds it to slow the changes down."""
