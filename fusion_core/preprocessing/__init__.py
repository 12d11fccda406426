"""Causal resampling, the plasma mask and current-quench detection."""
