"""One module for each DVC stage. Each imports only what its task needs, as it starts anew."""
