"""Judging speech."""
