"""Linear classifiers: a package for each, and what their solvers share."""
