"""Gaussian process classification, by Laplace's approximation."""
