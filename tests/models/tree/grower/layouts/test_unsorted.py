import numpy as np

from gpuclf.backend import host, move, to_host
from gpuclf.models.tree.grower.words import rank_of, row_of, sample_of
from tests.models.tree.grower.levels import CASES, made_up, roots, smaller_values


def test_each_node_s_samples_are_sorted_by_each_feature_that_it_drew(either):
    rows = made_up(2)
    features = np.random.default_rng(0).integers(0, 3, (5, 2))
    layout, nodes = roots(rows, CASES["unsorted"], either)
    lists = move(layout.scan(nodes, move(features, either)).lists, host)
    tags = to_host(layout.samples.tags)
    for tree, slot in np.ndindex(features.shape):
        ranks = smaller_values(rows.X[:, features[tree, slot]])
        expected = sorted((ranks[row], row) for row in np.flatnonzero(rows.weights[tree]))
        entries = lists.entries[lists.which[0, slot], lists.start[tree] :][: len(expected)]
        assert list(zip(rank_of(entries), row_of(tags[sample_of(entries)]), strict=True)) == expected
