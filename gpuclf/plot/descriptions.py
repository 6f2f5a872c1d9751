"""What the docstrings of the pictures share."""

PLOTS = {
    "ax": """
        ax : matplotlib.axes.Axes or None, default=None
            Where to draw. None makes a new pyplot figure.
    """,
    "axes": """
        matplotlib.axes.Axes
            The axes that were drawn on.
    """,
    "flag": """
        flag : Flag
            The problem, as `gpuclf.flag` returns it.
    """,
    "mapped_model": """
        model : estimator
            Anything with ``predict``, fitted on the flag's data. Any extra features are held at 0.
    """,
    "resolution": """
        resolution : int, default=300
            Pixels along each side, from 2 to 4,000.
    """,
    "results": """
        results : SweepResults
            What `gpuclf.run_sweep` or `gpuclf.load_sweep` returns.
    """,
    "cell": """
        **cell
            Values at which to hold the sweep's other axes: ``problem``, ``flag``, ``noise``, ``label_noise``, ``n``,
            ``extra_features``, or a problem's own parameter. An axis that is left out is averaged, as the title says.
    """,
    "sweep_metric": """
        metric : str or None, default=None
            A test score, ``"val_score"`` or ``"seconds"``. None follows the study's selection metric, as a loss beyond
            the Bayes rule's if every source drawn has one: the excess risk, for a study that selects by accuracy.
    """,
    "example_sweep": """
        >>> import gpuclf
        >>> study = {
        ...     "replicates": 3,
        ...     "data": {"flag": "czech", "n": [50, 200], "n_test": 500},
        ...     "models": {"bayes": {"class": "GaussianNB"}, "lda": {"class": "LinearDiscriminantAnalysis"}},
        ... }
        >>> results = gpuclf.run_sweep(study, device="cpu", progress=False)
    """,
    "example_model": """
        >>> import gpuclf
        >>> flag = gpuclf.flag("czech")
        >>> model = gpuclf.GaussianNB().fit(*flag.sample(500))
    """,
}
