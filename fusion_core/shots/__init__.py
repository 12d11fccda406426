"""Shots: the record, the listing of what a source holds, the store, and resampling."""
