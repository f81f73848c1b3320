"""Layers and streaming state, shared by speech models and codecs."""
