"""What estimators share: their state, input checks, labels and base classes."""
