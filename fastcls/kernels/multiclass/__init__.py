"""Many classes from binary machines, and Golub's weighted votes."""
