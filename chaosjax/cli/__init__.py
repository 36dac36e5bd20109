"""The `chaosjax` command: a thin layer over the library."""
