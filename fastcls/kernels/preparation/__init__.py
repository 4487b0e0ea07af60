"""Preparing features: scaling to a range, dropping correlated ones, ranking and picking them."""
