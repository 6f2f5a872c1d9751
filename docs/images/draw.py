"""Redraw every image in this folder: ``python docs/images/draw.py``."""

import io
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import gpuclf
from gpuclf import plot
from gpuclf.flags import flag_names


def save(figure, name, dpi=100):
    buffer = io.BytesIO()
    figure.savefig(buffer, dpi=dpi)
    # A palette makes the file a third of the size.
    image = Image.open(buffer).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    image.save(Path(__file__).with_name(f"{name}.png"), optimize=True)


def hero():
    flag = gpuclf.flag("norway", noise=0.1)
    X, y = flag.sample(4000)
    model = gpuclf.RandomForestClassifier(max_features=None, min_samples_split=80, random_state=0).fit(X, y)
    figure = Figure((11, 3), layout="constrained")
    panels = figure.subplots(1, 4)
    plot.samples(X, y, flag, ax=panels[0]).get_legend().remove()
    plot.regions(model, flag, ax=panels[1:], resolution=600)
    for panel, title in zip(panels, ["4,000 noisy points", "A random forest", "The exact Bayes rule"], strict=False):
        panel.title.set_text(title)
    for panel in panels:
        panel.set(xticks=[], yticks=[], xlabel="", ylabel="")
    save(figure, "hero", dpi=150)


def flags():
    figure = Figure((9, 4.8), layout="constrained")
    for name, panel in zip(flag_names(), figure.subplots(2, 4).flat, strict=True):
        flag = gpuclf.flag(name, noise=0.05)
        plot.samples(*flag.sample(2000), flag, ax=panel).get_legend().remove()
        panel.set(xticks=[], yticks=[], xlabel="", ylabel="")
        panel.title.set_text(name)
    save(figure, "flags", dpi=120)


def trees():
    flag = gpuclf.flag("czech")
    X, y = flag.sample(1000)
    best = gpuclf.DecisionTreeClassifier(criterion="entropy", min_samples_leaf=8, random_state=0).fit(X, y)
    midpoint = gpuclf.DecisionTreeClassifier(criterion="entropy", splitter="midpoint", min_samples_split=6).fit(X, y)
    figure = Figure((11, 3.4), layout="constrained")
    panels = figure.subplots(1, 3, width_ratios=[2.2, 3, 4.2])
    plot.partition(best, flag, ax=panels[0])
    plot.entropy_by_depth({"best split": best, "midpoint": midpoint}, flag, ax=panels[1])
    plot.tree(best, flag, max_depth=2, ax=panels[2])
    save(figure, "trees")


def scores():
    flag = gpuclf.flag("japan")
    (X, y), (X_test, y_test) = flag.sample(2000), flag.sample(5000, seed=1)
    models = {"QDA": gpuclf.QuadraticDiscriminantAnalysis(), "k-NN": gpuclf.KNeighborsClassifier(5)}
    chances = {name: model.fit(X, y).predict_proba(X_test)[:, 1] for name, model in models.items()}
    figure = Figure((11, 3.4), layout="constrained")
    panels = figure.subplots(1, 3)
    plot.confusion_matrix(y_test, models["QDA"].predict(X_test), class_names=flag.class_names, ax=panels[0])
    plot.roc(y_test, chances, ax=panels[1])
    plot.calibration(models, flag, ax=panels[2])
    save(figure, "scores")


def sweeps():
    models = {
        "knn": {"class": "KNeighborsClassifier", "n_neighbors": [1, 3, 7, 15, 31], "weights": ["uniform", "distance"]},
        "tree": {"class": "DecisionTreeClassifier", "min_samples_split": [2, 10, 40, 160]},
        "qda": {"class": "QuadraticDiscriminantAnalysis"},
    }
    data = {"flag": "czech", "noise": [0.02, 0.05, 0.1], "n": [100, 500, 2500]}
    results = gpuclf.run_sweep({"replicates": 20, "data": data, "models": models}, device="cpu", progress=False)
    figure = Figure((12, 3.4), layout="constrained")
    panels = figure.subplots(1, 3)
    plot.validation_curves(results, "knn", noise=0.1, n=500, ax=panels[0])
    plot.learning_curves(results, noise=0.05, ax=panels[1])
    plot.winner_map(results, ax=panels[2])
    save(figure, "sweeps")


if __name__ == "__main__":
    for draw in (hero, flags, trees, scores, sweeps):
        draw()
