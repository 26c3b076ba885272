"""How a dataset's rows are reached: in a table, or in files."""
