"""HTTP middleware, authentication and routes."""
