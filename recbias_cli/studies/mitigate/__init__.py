"""The best fix within an accuracy budget."""
