"""From scores to lists: the one ranker, and the re-rankers."""
