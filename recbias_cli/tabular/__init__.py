"""What is known of any table: the usual names of columns, how cells are spelt, and its forms in memory."""
