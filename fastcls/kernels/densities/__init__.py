"""Class densities: Gaussians, their mixtures, and Parzen windows."""
