"""Simulated devices: simple physics for trying the platform, not models of the real machines."""
