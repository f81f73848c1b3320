"""The command line: thin callers of the Python interface, which they import only when run."""
