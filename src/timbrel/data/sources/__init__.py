"""One small reader for each layout of recordings."""
