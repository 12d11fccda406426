"""Single ELMs in D-alpha light, and the event tables of a state prediction."""
