"""Inference of a params.yaml from a laboratory's files."""
