"""The split audit and the label-leakage checks."""
