"""Encoding and imputing a table for a model that takes no text or no gaps, with scikit-learn's transformers."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
import sklearn  # whose slower parts load at their first use
from sklearn.base import BaseEstimator, TransformerMixin

from gpuclf.core.estimator import store_parameters
from gpuclf.input.features import Accepts, Schema, read_features
from gpuclf.input.spelling import TIMES

_MOST_CATEGORIES = 100  # of one column; the rarest share one feature
_MOST_NAMED_COLUMNS = 8


def typed_columns(features: Any, schema: Schema | None = None) -> tuple[pd.DataFrame, Schema]:
    """The columns as floats and categories. Given the schema of a whole table, a new category is a gap."""
    X, schema = read_features(features, Accepts(missing=True, categorical="from_dtype"), "A sweep", schema)
    typed = pd.DataFrame(X, columns=schema.names)
    for name, known in zip(list(typed), schema.categories, strict=False):
        if known is not None:
            is_mixed = len({isinstance(category, str) for category in known}) > 1  # which no encoder can sort
            categories = pd.Index([*map(str, known)] if is_mixed else known)
            typed[name] = pd.Categorical.from_codes(typed[name].fillna(-1).astype(int), categories)
    return typed, schema


class ReadColumns(TransformerMixin, BaseEstimator):
    """Reads any rows of a table as the sweep read the whole of it. It learns nothing."""

    def __init__(self, schema: Schema) -> None:
        store_parameters(self, locals())

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        return typed_columns(X, self.schema)[0]


@dataclass(frozen=True)
class Encoding:
    """What is done to which of a table's `typed_columns`."""

    schema: Schema
    numbers: list[str]
    ranked: list[str]  # those of the numbers that are ordered categories
    times: list[str]
    categories: list[str]
    imputed: list[str]  # those of the numbers and times that have gaps, unless the model takes gaps

    @classmethod
    def of(cls, typed: pd.DataFrame, schema: Schema, impute: bool) -> Self:
        categories = [name for name in typed if typed[name].dtype == "category"]
        times = [name for name, scale in zip(typed, schema.scales, strict=False) if scale in TIMES]
        numbers = list(typed.columns.drop([*categories, *times]))
        ranked = [name for name, scale in zip(typed, schema.scales, strict=False) if isinstance(scale, tuple)]
        imputed = [name for name in [*numbers, *times] if impute and typed[name].hasnans]
        return cls(schema, numbers, ranked, times, categories, imputed)

    @property
    def changes_anything(self) -> bool:
        return bool(self.categories or self.ranked or self.times or self.imputed)

    @property
    def most_features(self) -> int:
        """How wide a fit's X can be."""
        one_hot = sum(min(count + 1, _MOST_CATEGORIES) for count in self.schema.category_counts if count)
        return len(self.numbers) + len(self.times) + len(self.imputed) + one_hot

    def encoder(self) -> BaseEstimator:
        """Unfitted, from `typed_columns` to numbers."""
        from sklearn.compose import ColumnTransformer
        from sklearn.impute import SimpleImputer
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import OneHotEncoder, StandardScaler

        def filling() -> Any:
            imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
            return imputer if self.imputed else "passthrough"

        one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=_MOST_CATEGORIES, sparse_output=False)
        parts = [
            ("numbers", filling(), self.numbers),
            ("times", make_pipeline(StandardScaler(), filling()), self.times),  # so that their unit does not matter
            ("categories", one_hot, self.categories),
        ]
        return ColumnTransformer([part for part in parts if part[2]])

    def before(self, estimator: Any) -> BaseEstimator:
        """A pipeline from `typed_columns` to the estimator itself."""
        return sklearn.pipeline.Pipeline([("encode", self.encoder()), ("model", estimator)])

    def with_reader(self, pipeline: Any) -> BaseEstimator:
        """Such a pipeline, fitted or not, for the columns as the table has them."""
        return sklearn.pipeline.Pipeline([("read", ReadColumns(self.schema)), *pipeline.steps])

    def __str__(self) -> str:
        steps = [
            ("one-hot encoded {}", self.categories),
            ("ranked the levels of {}", self.ranked),
            ("standardised the times in {}", self.times),
            ("filled the gaps in {} with the median, and marked them", self.imputed),
        ]
        return "; ".join(step.format(_listed(names)) for step, names in steps if names)


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED_COLUMNS
    return ", ".join(map(repr, names[:_MOST_NAMED_COLUMNS])) + (f" and {more:,} more" if more > 0 else "")
