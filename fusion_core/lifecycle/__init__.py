"""Promotion, drift detection and label suggestion."""
