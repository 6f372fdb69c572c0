"""The dashboard's server: authentication, per-tab workspaces and the worker pool."""
