"""Gaussian process classification."""
