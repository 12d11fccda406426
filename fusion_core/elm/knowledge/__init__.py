"""Evidence, prototypes, the knowledge graph and the case index."""
