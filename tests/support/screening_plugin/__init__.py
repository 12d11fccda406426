"""A third task, as another project would distribute it: flag shots whose signal gets too large."""
