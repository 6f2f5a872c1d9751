"""What the docstrings of the naive Bayes models share."""

NAIVE_BAYES = {
    "alpha": """
        alpha : float, default=1.0
            Added to the count of every category. 0 gives the limit of ever smaller values, and never NaN.
    """,
    "alpha_by_feature": """
        alpha : float or array-like of shape (n_features,), default=1.0
            Added to every count, or to each feature's. 0 gives the limit of ever smaller values, and never NaN.
    """,
    "force_alpha": """
        force_alpha : bool, default=True
            If False, an ``alpha`` below 1e-10 is raised to 1e-10.
    """,
    "discrete_priors": """
        fit_prior : bool, default=True
            Whether the priors are the class frequencies. If False, the classes are equally likely.
        class_prior : array-like of shape (n_classes,) or None, default=None
            Priors in the order of ``classes_``, which override ``fit_prior``. They are scaled to sum to 1.
    """,
    "priors": """
        priors : array-like of shape (n_classes,) or None, default=None
            Priors in the order of ``classes_``, which must sum to 1. None takes the class frequencies.
    """,
    "var_smoothing": """
        var_smoothing : "auto" or float, default="auto"
            ``"auto"`` adds 1e-9 of each feature's own variance to its variance in every class, and another 1% in a
            class where it is constant, so units do not matter. A number adds that share of the largest variance of
            any feature, as in scikit-learn.
    """,
    "common_attributes": """
        class_count_ : array of shape (n_classes,)
            The total weight of each class's rows.
        $classes_
        $n_features_in_
        $feature_names_in_
    """,
    "class_log_prior_": """
        class_log_prior_ : array of shape (n_classes,)
            log P(class).
    """,
    "gaussian_attributes": """
        theta_ : array of shape (n_classes, n_numeric_features)
            The mean of each numeric feature in each class.
        var_ : array of shape (n_classes, n_numeric_features)
            Their variances, with ``epsilon_`` added.
        epsilon_ : array of shape (n_numeric_features,) or float
            What ``var_smoothing`` adds to each variance: one number for all features, unless it is ``"auto"``.
        class_prior_ : array of shape (n_classes,)
            P(class).
    """,
    "categorical_attributes": """
        categories_ : list of lists
            The known values of each categorical feature.
        n_categories_ : numpy.ndarray of shape (n_categorical_features,)
            How many values each has.
        category_count_ : list of arrays of shape (n_classes, n_categories)
            For each categorical feature, the weight of the rows with each class and each of its ``categories_``.
        feature_log_prob_ : list of arrays of shape (n_classes, n_categories)
            For each categorical feature, log P(value | class), with smoothing.
    """,
}
