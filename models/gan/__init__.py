"""Generating pictures."""
