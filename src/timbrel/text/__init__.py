"""Normalising and splitting text."""
