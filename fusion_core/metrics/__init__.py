"""Metric estimates, intervals and curves."""
