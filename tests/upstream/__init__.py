"""scikit-learn's own tests, run from its installation with our classes in place of its own."""
