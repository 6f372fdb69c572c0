"""The command-line interface, and the dashboard's launcher and server."""
