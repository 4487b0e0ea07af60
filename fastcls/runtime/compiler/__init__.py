"""From Python functions to cached machine code, for the CPU at hand."""
