"""What the docstrings of the metrics share."""

METRICS = {
    "labels_pair": """
        y_true : array-like of shape (n_samples,)
            The true labels, which may be numbers or text.
        y_pred : array-like of shape (n_samples,)
            The predicted labels.
    """,
    "numbers_pair": """
        y_true : array-like of shape (n_samples,)
            The true values of one target.
        y_pred : array-like of shape (n_samples,)
            The predicted values.
    """,
    "y_true_or_table": """
        y_true : array-like of shape (n_samples,) or (n_samples, n_labels)
            The true labels, which may be numbers or text; or for multilabel data, a table of zeros and ones.
    """,
    "multilabel_pair": """
        $y_true_or_table
        y_pred : array-like of the same shape
            The predictions, in the same form.
    """,
    "zero_division": """
        zero_division : {"warn", 0, 1, nan}, default="warn"
            What a rate of 0/0 counts as. ``"warn"`` gives 0 with a warning, and NaN is left out of averages.
    """,
    "chosen_labels": """
        labels : array-like or None, default=None
            The labels to score, in order; for multilabel data, column numbers. None takes all that occur, sorted.
    """,
    "rate_options": """
        $chosen_labels
        pos_label : label, default=1
            The class that ``average="binary"`` scores. With any other average, use ``labels``.
        average : {"binary", "micro", "macro", "weighted", "samples"} or None, default="binary"
            ``"binary"`` scores ``pos_label`` alone, and needs two classes. ``"micro"`` pools the counts of all
            ``labels``. ``"macro"`` is the mean of their scores, and ``"weighted"`` weighs each by its true rows.
            ``"samples"`` is the mean over the rows of multilabel data. None gives each label's score.
        $sample_weight
        $zero_division
    """,
    "rate": """
        float or array of shape (n_labels,)
            From 0 to 1. With ``average=None``, an array on the device of the input.
    """,
    "curve_parameters": """
        y_true : array-like of shape (n_samples,)
            The true labels. All but ``pos_label`` are negative.
        y_score : array-like of shape (n_samples,)
            Scores that are higher for the positive class, such as its probability. Equal scores share a threshold.
        pos_label : label or None, default=None
            The positive class. None means 1, and needs labels from {0, 1} or {-1, 1}.
        $sample_weight
    """,
    "area_average": """
        average : {"macro", "micro", "weighted", "samples"} or None, default="macro"
            How to combine several classes or labels. ``"macro"`` is the mean of their areas, and ``"weighted"``
            weighs each by its true rows. ``"micro"`` ranks all cells of the table together. ``"samples"`` ranks the
            labels within each row, and takes the mean. None gives each area.
    """,
    "y_true_or_one_hot": """
        y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
            The true labels, or a table that marks one class in each row.
    """,
    "column_labels": """
        labels : array-like or None, default=None
            All the classes, needed if ``y_true`` lacks some. The columns stand for them in sorted order.
    """,
}
