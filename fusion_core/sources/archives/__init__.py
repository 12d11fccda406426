"""Servers from which each signal of a shot is requested by shot number."""
