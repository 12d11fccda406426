"""Workspace status and the run report."""
