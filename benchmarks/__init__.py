"""Side-by-side measurements. docs/benchmarks.md gives their methods and current figures."""
