"""Pure functions from lists and ratings to values for each user or for all, and their statistics."""

from recbias_cli.metrics import accuracy, bias, hits, places  # noqa: F401  (these fill the registry, in this order)
