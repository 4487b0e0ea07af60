"""The kernel support vector machine.

With signed coefficients c = y alpha, so that both classes share one code path, the dual is

    minimise c'Kc / 2 - y'c   subject to   sum(c) = 0,   min(0, y C) <= c <= max(0, y C).

Its gradient is g = Kc - y. It is solved when no row that can rise has a gradient more than `tol`
below that of a row that can fall. SMO with second-order selection (Fan, Chen and Lin, JMLR 6, 2005)
runs on small working sets of the worst violators (Joachims, 1999), so that the gradient is updated
for many rows at once, by the register tile.

- `problems`, `state`: the binary problems, and one solver's memory.
- `working_set`: choosing a set and solving it.
- `gradient`: applying its moves to all rows, through the kernel cache.
- `shrinking`: setting aside rows that are stuck at a bound.
- `smo`: the loop over these, and over the problems.
- `training`, `precision`: from samples to coefficients, in the least precision that serves.
- `primal`: a start for the linear kernel.
- `prediction`, `calibration`: decision values and probabilities.
- `fit`, `model`, `binary`: the public functions and their result.
- `perceptron`: the kernel perceptron, which shares the predictions.
"""
