"""Splitting work over threads, merging its results, and stopping it."""
