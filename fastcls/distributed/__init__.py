"""Fitting and predicting on Dask arrays, through whichever scheduler is current."""

from fastcls.extras import require

require("dask.array", "dask")

from fastcls.distributed.fits import fit  # noqa: E402
from fastcls.distributed.queries import nearest_neighbors, predict, predict_proba  # noqa: E402

__all__ = ["fit", "nearest_neighbors", "predict", "predict_proba"]
