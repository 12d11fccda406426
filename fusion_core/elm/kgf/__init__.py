"""The paper's windowed KGF-ELM model."""
