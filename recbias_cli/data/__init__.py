"""Ratings, and every way to get them: files, named data sets, the generator, filters and splits."""
