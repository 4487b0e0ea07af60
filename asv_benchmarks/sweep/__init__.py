"""Every estimator and public kernel beside its fastest peer, on many kinds of data."""
