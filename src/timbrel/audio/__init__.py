"""Audio files and signals."""
