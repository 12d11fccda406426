"""The default state model: boosted trees and a recurrent network on multi-scale features.

Each fold of the development shots has one member, and the served model averages the members.
Only `nn` imports torch, so prediction runs on NumPy and numba alone.
"""
