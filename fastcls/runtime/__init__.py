"""What every kernel stands on. Only this package touches llvmlite or Numba's internals."""
