"""Model loading, the champion pointer and export."""
