"""Several methods on all of Fashion-MNIST (Xiao, Rasul and Vollgraf): 60,000 images of 784 pixels.

python examples/fashion_mnist.py FOLDER    # with the .gz files of Debian's dataset-fashion-mnist
"""

import gzip
import sys
import time
from pathlib import Path

import numpy as np

import fastcls

MODELS = [
    fastcls.LinearDiscriminantAnalysis(),
    fastcls.KNeighborsClassifier(),
    fastcls.RandomForestClassifier(random_state=0),
    fastcls.MLPClassifier(early_stopping=True, n_iter_no_change=3, random_state=0),
    fastcls.SVC(C=10),
]


def read(name, offset):
    contents = gzip.decompress(Path(sys.argv[1], f"{name}-ubyte.gz").read_bytes())
    return np.frombuffer(contents, np.uint8, offset=offset)


(X, y), (X_test, y_test) = (
    (
        read(f"{part}-images-idx3", 16).reshape(-1, 784) / np.float32(255),
        read(f"{part}-labels-idx1", 8),
    )
    for part in ("train", "t10k")
)
print("The times of a first run include compiling.")
for model in MODELS:
    start = time.perf_counter()
    accuracy = model.fit(X, y).score(X_test, y_test)
    print(
        f"{type(model).__name__:28} accuracy {accuracy:.4f} in {time.perf_counter() - start:5.1f} s"
    )
