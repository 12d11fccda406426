"""Log output and forwarding."""
