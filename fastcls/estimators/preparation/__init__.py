"""Scaling and selecting features."""
