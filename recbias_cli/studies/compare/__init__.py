"""From a new method to a paper's table: tune on validation data, then judge once on test data."""
