"""The column models of `multilevel`."""
