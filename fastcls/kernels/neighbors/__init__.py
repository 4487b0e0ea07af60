"""Exact nearest neighbours.

`metrics.distance` defines the answer: direct subtraction in float64, ties to the lower row.
Each search method only finds cheap lower bounds on it. A row whose bound could beat a query's
k-th distance is measured by `distance` and offered to the query's shortlist. So all methods agree
to the bit, and `index` is free to pick the fastest:

- `tree`: bounds from nested boxes, for few features.
- `sweep`: bounds from the register tile, on `integer_screen`'s 8- and 16-bit codes or on
  `float_screen`'s differences.
- `plain`: no bounds, for a handful of queries, given distances or a user's metric.
- `sparse`: bounds from the entries that two sparse rows share. Its sums have their own order.
"""
