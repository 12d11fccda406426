"""One module per command, with `SUMMARY`, `add_arguments` and `run_command`.

`fusion --help` imports all of them, so their top-level imports are limited to the standard library.
"""
