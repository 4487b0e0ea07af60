"""Classes as a few prototypes each: `nearest` finds them; the other modules place them."""
