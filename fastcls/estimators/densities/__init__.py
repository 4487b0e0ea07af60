"""Bayes' rule on class densities."""
