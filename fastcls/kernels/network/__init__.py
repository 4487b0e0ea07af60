"""Training the multi-layer perceptron. Its passes are in `dense`."""
