"""Rows and weights as kernels take them: checks, layouts, products and splits."""
