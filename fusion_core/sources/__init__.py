"""Where shots come from."""
