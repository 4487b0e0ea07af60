"""Decision trees: one grower, with a splitting rule for classes and one for gradients, and one
predictor."""
