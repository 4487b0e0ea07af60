"""Classes as a few prototypes each."""
