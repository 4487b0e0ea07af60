"""One table of workloads, for asv, pytest-benchmark and the comparison with peers."""
