"""The model families: ours, and the published ones."""
