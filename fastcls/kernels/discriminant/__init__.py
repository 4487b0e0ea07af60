"""Discriminant analysis: Fisher's coordinates, penalties and bases."""
