"""Tasks, and how they run: the cache, memory, workers and progress."""
