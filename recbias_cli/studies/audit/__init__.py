"""How biased the lists of a model are, and for whom."""
