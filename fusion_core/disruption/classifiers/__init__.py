"""Classifiers of feature rows."""
