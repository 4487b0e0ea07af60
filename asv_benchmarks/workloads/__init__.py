"""The table of workloads, a family to a file."""

from . import generative, learners, margins, neighbors, sparse, trees

WORKLOADS = {
    name: row
    for family in (neighbors, margins, learners, generative, trees, sparse)
    for name, row in family.WORKLOADS.items()
}
