"""Multi-step workflows that the dashboard and the command share."""
