"""The task interface and its result types."""
