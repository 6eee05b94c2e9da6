"""From the files that users bring to the data structures: open, find the table, find its columns, check, convert."""
