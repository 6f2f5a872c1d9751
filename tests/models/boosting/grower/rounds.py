"""One round's input with whole gradients and hessians, and a grower that tries every split on the rows themselves."""

from fractions import Fraction

import numpy as np

from gpuclf.backend import host, move
from gpuclf.models.boosting.grower.bins import lay_out_bins
from gpuclf.models.boosting.grower.loop import RoundGrower
from gpuclf.models.boosting.grower.records import MISSING_BIN, Boosters, TreeTerms

COUNT_BITS = 12


def random_round(seed, rows=150, features=3, used=9):
    """``bins[d, n]``, and each row's gradient and hessian. A hessian of 0 marks a row that does not train."""
    rng = np.random.default_rng(seed)
    bins = np.where(rng.random((features, rows)) < 0.1, MISSING_BIN, rng.integers(0, used, (features, rows)))
    bins[0] = rng.integers(0, used, rows)
    trains = rng.random(rows) < 0.9
    return bins, rng.integers(-(10**6), 10**6, rows) * trains, rng.integers(1, 10**6, rows) * trains


def grow(xp, bins, gradient, hessian, leaves, *, l2=0.0, least_hessian=1, least_rows=1, depth=99, drawn=None):
    """The tree's nodes, and what it adds to each row's score at a learning rate of 1."""
    features, rows = bins.shape
    used = np.where(bins == MISSING_BIN, 0, bins).max(axis=1) + 1
    table = lay_out_bins(*move((bins[None].astype(np.uint8), used[None]), xp))
    each = (np.array([value]) for value in (0, COUNT_BITS, l2, least_hessian))
    terms, present = move((TreeTerms(*each, least_rows, depth), np.ones((1, rows), bool)), xp)
    grower = RoundGrower(table, terms, present, leaves, drawn or features)
    pairs = np.stack([gradient, (hessian << COUNT_BITS) + (hessian > 0)], axis=1).reshape(1, -1)
    boosters = Boosters(xp.zeros((1, 2, rows), dtype=xp.float64), xp.ones(1, dtype=xp.float64))
    trees = grower.add_round(boosters, move(pairs, xp), xp.ones(1, dtype=xp.bool), xp.full(1, 7) if drawn else None)
    trees, scores = move((trees, boosters.scores), host)
    return trees._make(field[0, 0] for field in trees), scores[0, 1]


def splits_of(nodes):
    """``(node, feature, last left bin, missing left)`` in the order in which they were made."""
    made = sorted(np.flatnonzero(nodes.first_child), key=lambda node: nodes.first_child[node])
    return [(node, nodes.feature[node], nodes.last_left_bin[node], nodes.missing_left[node]) for node in made]


def naive_splits(bins, gradient, hessian, leaves, *, l2=0.0, least_hessian=1, least_rows=1, depth=99):
    """`splits_of` a tree grown in exact fractions, and each row's Newton step."""

    def score(rows):
        return Fraction(int(gradient[rows].sum()) ** 2, int(hessian[rows].sum() + l2))

    def best_split(rows):
        best = (0, None, None)
        for feature, own in enumerate(bins):
            missing = own == MISSING_BIN
            for missing_left in range(1 + (missing & rows).any()):
                for last in range(own[~missing].max() + 1):
                    goes_left = (own <= last) | (missing & bool(missing_left))
                    sides = rows & goes_left, rows & ~goes_left
                    if all(side.sum() >= least_rows and hessian[side].sum() >= least_hessian for side in sides):
                        gain = sum(map(score, sides)) - score(rows)
                        way = missing_left if (missing & rows).any() else int(sides[0].sum() > sides[1].sum())
                        if gain > best[0]:
                            best = gain, (feature, last, way), (own <= last) | (missing & bool(way))
        return best

    leaf_of = np.zeros(len(gradient), int)
    depths = [0]
    splits = []
    waiting = {0: best_split(hessian > 0)}
    while waiting and len(splits) + 1 < leaves:
        node = max(waiting, key=lambda leaf: waiting[leaf][0])
        gain, split, goes_left = waiting.pop(node)
        if gain == 0:
            break
        splits.append((node, *split))
        leaf_of = np.where(leaf_of == node, len(depths) + ~goes_left, leaf_of)
        depths += [depths[node] + 1] * 2
        if depths[-1] < depth:
            waiting |= {new: best_split((leaf_of == new) & (hessian > 0)) for new in (len(depths) - 2, len(depths) - 1)}
    steps = [-gradient[leaf_of == leaf].sum() / (hessian[leaf_of == leaf].sum() + l2) for leaf in leaf_of]
    return splits, np.where(leaf_of == 0, 0.0, steps)
