"""The DVC pipeline: the workspace, its history, and one thin module for each stage."""
