"""The scikit-learn API: parameters, validation, labels and fitted attributes."""
