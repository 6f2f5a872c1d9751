"""What the docstrings of LDA and QDA share."""

DISCRIMINANT = {
    "shrinkage": """
        shrinkage : float, "auto" or None, default=None
            A number s from 0 to 1 replaces a covariance Σ by (1 − s) Σ + s v I, where v is its mean variance.
            ``"auto"`` takes Ledoit and Wolf's estimate for each class, made on standardised features. Either works
            with every ``solver``.
    """,
    "priors": """
        priors : array-like of shape (n_classes,) or None, default=None
            Priors in the order of ``classes_``, which are scaled to sum to 1. None takes the class frequencies.
    """,
    "store_covariance": """
        store_covariance : bool, default=False
            Accepted as in scikit-learn. ``covariance_`` is there either way.
    """,
    "common_attributes": """
        means_ : array of shape (n_classes, n_features)
            The mean of each class.
        priors_ : array of shape (n_classes,)
            P(class).
        $classes_
        $n_features_in_
        $feature_names_in_
    """,
}
