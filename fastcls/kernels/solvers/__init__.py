"""Optimisation that belongs to no one family."""
