"""Stored files: atomic writes, versioned documents, tensors and hashes."""
