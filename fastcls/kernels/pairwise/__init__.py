"""Kernel functions K(x, y): their matrices, and their sums without a matrix."""
