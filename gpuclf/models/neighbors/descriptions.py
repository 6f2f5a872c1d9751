"""What the docstrings of the nearest-neighbour estimators share."""

NEIGHBORS = {
    "parameters": """
        n_neighbors : int, default=5
            How many neighbours count. It may be set anew after the fit, and cannot exceed the training rows.
        weights : {"uniform", "distance", "inverse_square"}, callable or None, default="uniform"
            What a neighbour at distance r weighs: 1 (also for None), 1 / r or 1 / r². Under the last two, any
            neighbours at distance 0 share all the weight. A function is called on blocks of queries, with an array
            of distances of shape (queries, n_neighbors) on X's device, and returns weights of that shape. It may be
            set anew after the fit.
        algorithm : {"auto", "kd_tree", "ball_tree", "brute"}, default="auto"
            How to search, which changes speed and never a result. Both tree names take a k-d tree, and ``"brute"``
            compares all pairs. ``"auto"`` takes the tree for few features.
        leaf_size : int, default=30
            The most points in a leaf of the k-d tree. A GPU chooses its own.
        p : {1, 2}, default=2
            The power of the ``"minkowski"`` metric: 1 is Manhattan and 2 is Euclidean.
        metric : str, default="minkowski"
            ``"minkowski"``; ``"euclidean"`` or ``"l2"``; ``"manhattan"``, ``"cityblock"`` or ``"l1"``; ``"cosine"``;
            or ``"gower"``. Gower's distance scales each feature by its range, and takes categories, dates and
            missing values.
        metric_params : dict or None, default=None
            For ``"gower"`` only: ``{"categorical_features": columns}`` names the categorical columns by name,
            position or mask, as is needed where they hold number codes.
        $n_jobs
    """,
    "queries": """
        X : array-like of shape (n_queries, n_features) or None, default=None
            The queries. None takes the training rows, and then no row is its own neighbour.
        n_neighbors : int or None, default=None
            How many to find. None takes the estimator's ``n_neighbors``.
    """,
    "attributes": """
        effective_metric_ : str
            ``"euclidean"``, ``"manhattan"``, ``"cosine"`` or ``"gower"``.
        effective_metric_params_ : dict
            The ``metric_params`` in use.
        n_samples_fit_ : int
            The number of training rows.
        $n_features_in_
        $feature_names_in_
    """,
}
