"""Each of fastcls's pictures, on data that comes with scikit-learn. It writes gallery.png."""

from matplotlib import pyplot
from sklearn.datasets import load_breast_cancer, load_digits, make_moons

import fastcls
from fastcls import plot

digits, cancer = load_digits(return_X_y=True), load_breast_cancer(return_X_y=True)
moons = make_moons(400, noise=0.25, random_state=0)
figure, axes = pyplot.subplots(3, 2, figsize=(11, 10), layout="constrained")
places = iter(axes.flat)

plot.discriminant_coordinates(
    fastcls.LinearDiscriminantAnalysis().fit(*digits), *digits, ax=next(places)
)
plot.prototypes(fastcls.LVQClassifier(random_state=0).fit(*moons), *moons, ax=next(places))
plot.local_ellipses(fastcls.DANNClassifier(15).fit(*moons), *moons, moons[0][:10], ax=next(places))
plot.prediction_strengths(
    fastcls.GolubClassifier().fit(*cancer), cancer[0][::8], cancer[1][::8], ax=next(places)
)
plot.error_against_k(fastcls.KNeighborsClassifierCV(60).fit(*moons), ax=next(places))
booster = fastcls.HistGradientBoostingClassifier(early_stopping=True, random_state=0)
plot.training_curves(booster.fit(*cancer), ax=next(places))
figure.savefig("gallery.png", dpi=80)
