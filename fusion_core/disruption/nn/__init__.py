"""The causal sequence network. It imports only torch, Lightning and NumPy."""
