"""Data for the tests of trees, and a way to compare trees."""

import io

import numpy as np
import pandas as pd

from gpuclf.backend import host, move

GOLF = """Outlook,Temp,Humidity,Windy,Play
Rainy,Hot,High,False,No
Rainy,Hot,High,True,No
Overcast,Hot,High,False,Yes
Sunny,Mild,High,False,Yes
Sunny,Cool,Normal,False,Yes
Sunny,Cool,Normal,True,No
Overcast,Cool,Normal,True,Yes
Rainy,Mild,High,False,No
Rainy,Cool,Normal,False,Yes
Sunny,Mild,Normal,False,Yes
Rainy,Mild,Normal,True,Yes
Overcast,Mild,High,True,Yes
Overcast,Hot,Normal,False,Yes
Sunny,Mild,High,True,No
"""


def golf():
    table = pd.read_csv(io.StringIO(GOLF))
    return table.drop(columns="Play"), table["Play"]


def untied(seed, rows=400, features=4, classes=3):
    """float32, which scikit-learn's trees work in, and random weights, which leave no two splits tied."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features)).astype(np.float32)
    signal = X[:, 0] + X[:, 1] * X[:, -1] + rng.normal(size=rows)
    y = np.digitize(signal, np.quantile(signal, np.linspace(0, 1, classes + 1)[1:-1]))
    # Sums of these weights are exact. With others, scikit-learn's rounding makes it split pure nodes.
    return X, y, signal, rng.integers(2**15, 2**17, rows) / 2**16


def depth_first(model):
    """A binary tree of either library as one row per node."""
    tree, rows, waiting = move(model.tree_, host), [], [0]
    while waiting:
        node = waiting.pop()
        sizes = tree.n_node_samples[node], tree.weighted_n_node_samples[node]
        rows.append([tree.feature[node], tree.threshold[node], *sizes, tree.impurity[node], *tree.value[node, 0]])
        if tree.children_left[node] >= 0:
            waiting += [tree.children_right[node], tree.children_left[node]]
    return np.array(rows)
