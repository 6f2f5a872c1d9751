import numpy as np
from scipy.stats import kstest

import gpuclf
from gpuclf.backend import host, move, to_host


def test_a_threshold_is_uniform_over_the_range_of_its_own_node(put):
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=1500)
    model = gpuclf.DecisionTreeClassifier(splitter="random", random_state=0)
    tree = move(model.fit(put(values[:, None]), rng.integers(0, 3, 1500)).tree_, host)
    held, fractions = {0: values}, []
    for node in np.flatnonzero(tree.n_children):
        own, cut = held[node], tree.threshold[node]
        held[tree.children_left[node]], held[tree.children_right[node]] = own[own <= cut], own[own > cut]
        fractions.append((cut - own.min()) / np.ptp(own))
    assert len(fractions) > 1000
    assert kstest(fractions, "uniform").pvalue > 0.001


def test_extra_trees_are_random_trees_on_all_rows(put):
    X, y = gpuclf.flag("czech").sample(300, seed=0)
    thresholds = set()
    for tree in gpuclf.ExtraTreesClassifier(3, random_state=0).fit(put(X), y).estimators_:
        alone = gpuclf.DecisionTreeClassifier(splitter="random", max_features="sqrt", random_state=tree.random_state)
        assert tree.get_params() == alone.get_params()
        assert to_host(alone.fit(put(X), y).tree_.threshold).tolist() == to_host(tree.tree_.threshold).tolist()
        thresholds.add(float(tree.tree_.threshold[0]))
    assert len(thresholds) == 3
