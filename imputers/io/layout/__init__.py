"""Finds the table in a text file or a worksheet, by how each row's cells fit the types of the columns."""
