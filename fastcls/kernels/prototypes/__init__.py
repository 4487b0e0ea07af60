"""Classes as a few prototypes each: `nearest` finds them, `kmeans` and `lvq` place them."""
