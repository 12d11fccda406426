"""Execution of DVC stages."""
