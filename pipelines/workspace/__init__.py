"""A workspace's paths, creation, locks and run tags."""
