def labelled(rng, n, d, n_classes):
    y = rng.integers(0, n_classes, n)
    return rng.normal(size=(n, d)) + rng.normal(size=(n_classes, d))[y] / 2, y
