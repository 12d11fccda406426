"""Units and formulas."""
