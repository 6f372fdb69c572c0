"""Reading files, inferring types, and writing completed tables."""
