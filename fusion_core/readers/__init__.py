"""File formats. Each is opened as one or more `Table`s."""
