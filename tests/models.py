"""A quick model of each public class, and some that take other paths."""

import scipy.sparse
from sklearn.base import is_classifier
from sklearn.gaussian_process.kernels import RBF
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KernelDensity

import fastcls

ESTIMATORS = [
    fastcls.KNeighborsClassifier(),
    fastcls.KNeighborsClassifierCV(),
    fastcls.DANNClassifier(),
    fastcls.SVC(),
    fastcls.LinearSVC(),
    fastcls.GolubClassifier(),
    fastcls.KMeansPrototypeClassifier(random_state=0),
    fastcls.LVQClassifier(random_state=0),
    fastcls.Perceptron(average=True),  # the last weights are too erratic for the accuracy tests
    fastcls.KernelPerceptron(),
    fastcls.LogisticRegression(),
    fastcls.MLPClassifier(20, learning_rate_init=0.02, tol=3e-3, random_state=0),
    fastcls.OneVsOneClassifier(fastcls.LinearSVC()),
    fastcls.OneVsRestClassifier(fastcls.LinearSVC()),
    fastcls.OutputCodeClassifier(fastcls.LinearSVC(), code_size=3, random_state=0),
    fastcls.LinearDiscriminantAnalysis(),
    fastcls.QuadraticDiscriminantAnalysis(),
    fastcls.FlexibleDiscriminantAnalysis(),
    fastcls.PenalizedDiscriminantAnalysis(),
    fastcls.GaussianMixtureClassifier(random_state=0),
    fastcls.ParzenClassifier(),
    fastcls.MAPClassifier(KernelDensity()),
    fastcls.DecisionTreeClassifier(),
    fastcls.BaggingClassifier(random_state=0),
    fastcls.RandomForestClassifier(20, random_state=0),
    fastcls.ExtraTreeClassifier(random_state=0),
    fastcls.ExtraTreesClassifier(20, random_state=0),
    fastcls.AdaBoostClassifier(
        fastcls.DecisionTreeClassifier(max_depth=2), n_estimators=20, random_state=0
    ),
    fastcls.HistGradientBoostingClassifier(max_iter=20),
    fastcls.GaussianProcessClassifier(RBF(4.0, "fixed")),
]
TRANSFORMERS = [
    fastcls.RangeScaler(),
    fastcls.CorrelationFilter(),
    fastcls.FeatureSelector(3),
    fastcls.KNeighborsTransformer(),
]
VARIANTS = [
    fastcls.BaggingClassifier(GaussianNB(), 3),
    fastcls.AdaBoostClassifier(n_estimators=9),
    fastcls.AdaBoostClassifier(GaussianNB(), n_estimators=3),
    fastcls.GaussianProcessClassifier(n_inducing=30),
    fastcls.LinearDiscriminantAnalysis("lsqr", "auto"),
    fastcls.QuadraticDiscriminantAnalysis(shrinkage=0.1),
    fastcls.FlexibleDiscriminantAnalysis("mars", degree=2),
    fastcls.FlexibleDiscriminantAnalysis("spline"),
    fastcls.FlexibleDiscriminantAnalysis("kernel"),
    fastcls.GaussianMixtureClassifier("bic", covariance_type="shared"),
    fastcls.ParzenClassifier("local"),
    fastcls.CorrelationFilter(method="spearman"),
    fastcls.FeatureSelector(cv=2),
    fastcls.KNeighborsClassifier(metric="precomputed"),
    fastcls.KNeighborsClassifier(weights="distance"),
    fastcls.SVC(kernel="linear", multiclass="ovr"),
    fastcls.SVC(kernel="precomputed"),
    fastcls.LinearSVC(penalty="l1"),
    fastcls.Perceptron(),
    fastcls.LVQClassifier(rule="glvq", init="random"),
    fastcls.OneVsOneClassifier(fastcls.SVC(kernel="precomputed")),
    fastcls.OneVsRestClassifier(GaussianNB()),
]


def outputs(model, rows):
    if not is_classifier(model):
        values = model.transform(rows)
        return values.toarray() if scipy.sparse.issparse(values) else values
    return (model.predict_proba if hasattr(model, "predict_proba") else model.decision_function)(
        rows
    )
