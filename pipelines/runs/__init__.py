"""Run records, promotion, synchronization and garbage collection."""
