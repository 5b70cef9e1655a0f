"""Holding less for the backward pass."""
