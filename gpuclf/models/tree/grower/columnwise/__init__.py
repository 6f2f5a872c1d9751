"""The columnwise layouts, which keep one list of samples and read a column only when a node draws its feature.

Each drawn feature of each node makes an *offer*: its best split (``best.py``) or a random one (``random.py``). The node
takes the best offer. ``reading.py`` finds a node's samples in a column, and ``sides.py`` totals and scores them.
A flag has only one split, which ``flags.py`` offers in place of either.
"""
