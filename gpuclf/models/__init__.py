"""The models: batched array API functions under thin scikit-learn estimators."""
