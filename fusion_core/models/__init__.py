"""What trained models of all tasks share."""
