"""Draw the README's chart from the tables in docs/performance.md: python -m asv_benchmarks.chart"""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
HEADLINES = (
    "kNN Fashion-MNIST",
    "SVC RBF Fashion-MNIST 10k, fit",
    "Logistic 500k x 50, fit",
    "MLP Fashion-MNIST, fit",
    "LDA 500k x 50, fit",
    "Mixtures 200k x 20, 4 a class, fit",
    "Tree 100k x 32, fit",
    "Forest 100k x 32, fit",
    "Boosting 300k x 32, fit",
    "Gaussian process 3,000 x 32, fit",
)


def main():
    from matplotlib import pyplot  # asv imports every module here, in environments without it

    text, names, ratios = (DOCS / "performance.md").read_text(), [], []
    for name in HEADLINES:
        peer, ratio = re.search(
            rf"^\| {name} \|[^|]*\| ([^:,]*)[^|]*\| \*\*(.*?)x", text, re.M
        ).groups()
        names.append(f"{name} ({peer})")
        ratios.append(float(ratio))
    figure, ax = pyplot.subplots(figsize=(8.5, 3.4), layout="constrained")
    ax.bar_label(ax.barh(names[::-1], ratios[::-1]), fmt="%.1fx", padding=3)
    ax.set(xlabel="the fastest peer's time over ours")
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "ratios.png", dpi=90)


if __name__ == "__main__":
    main()
