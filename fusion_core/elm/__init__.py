"""ELM recognition guided by a knowledge graph (KGF-ELM)."""
