"""Training sets, the summaries of them that merge, and what every model shares."""
