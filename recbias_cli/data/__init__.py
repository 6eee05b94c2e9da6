"""The data structures, and how they are filtered and split."""
