"""The linear support vector machine."""
