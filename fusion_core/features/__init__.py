"""Causal, stateful feature extractors."""
