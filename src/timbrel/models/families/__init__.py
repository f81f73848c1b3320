"""The published model families."""
