"""What the docstrings of the flags share."""

FLAGS = {
    "parameters": """
        noise : float, default=0.1
            The standard deviation of the normal noise that moves a point before its colour is read, from 0 to 10⁶.
        extra_features : int, default=0
            How many irrelevant columns to add, each uniform on [−1, 1].
    """,
    "attributes": """
        class_names : sequence of str
            The name of each class, in the order of their numbers.
        colours : sequence
            The colour of each class, in any form that Matplotlib reads.
        box : ((float, float), (float, float))
            The range of x₀, then of x₁. Both are [−1, 1] unless a subclass says otherwise.
    """,
    "points": """
        X : array-like of shape (n_samples, n_features)
            Points on any device. The extra features may be left out.
    """,
}
