"""From recordings to packed datasets."""
