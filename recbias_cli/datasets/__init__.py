"""The named data sets, and loading whichever data a study is given."""
