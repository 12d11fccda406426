"""The network pathway's training code. It imports only torch, Lightning and NumPy.

Shapes: T time steps, B sequences, F features, W hidden units, K classes. An axis of length 2 is
the time direction: features of the past, then features of the future.
"""
