"""Output coding, and Golub's weighted votes."""
