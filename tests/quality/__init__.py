"""Every classifier, with its defaults, beside scikit-learn on awkward but ordinary data."""
