"""Rosenblatt's rule: on each row with y f(x) <= 0, add rate y (1, x) to the model (b0, b)."""
