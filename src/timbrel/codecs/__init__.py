"""Codecs turn audio into frames of codes and back."""
