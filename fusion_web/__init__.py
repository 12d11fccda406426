"""The HTTP API and the web app of a workspace."""
