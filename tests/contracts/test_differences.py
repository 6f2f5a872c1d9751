"""``docs/differences.md`` lists every parameter, method and attribute of scikit-learn's that gpuclf lacks."""

import re
import warnings
from pathlib import Path

import pytest
import sklearn
from sklearn.utils import all_estimators

from tests.contracts.table import BASIC, each

PAGE = Path(__file__).parents[2] / "docs" / "differences.md"


def public_names(model):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # deprecated attributes
        return {name for name in dir(model) if not name.startswith(("_", "set_")) and hasattr(model, name)}


@pytest.mark.skipif(not sklearn.__version__.startswith("1.10."), reason="the page compares with scikit-learn 1.10")
@each(
    BASIC,
    lambda case: case.name not in ("MixedNB", "MinimumCostClassifier", "TreeAugmentedNB", "LocallyWeightedRegressor"),
)
def test_the_page_names_what_is_missing_or_added(case):
    X, y, _ = case.data(rows=60)
    ours = case.make().fit(X, y)
    needed = {
        name: value
        for name, value in vars(ours).items()
        if name in ("estimator", "param_grid", "param_distributions", "n_iter", "n_estimators")
    }
    theirs = dict(all_estimators())[case.name](**needed).fit(X, y)
    row = re.search(rf"^\| [^|]*`{case.name}`[^|]*\|([^|]*)\|([^|]*)\|$", PAGE.read_text("utf-8"), re.MULTILINE)
    lacks, adds = (set(re.findall(r"`(\w+)`", cell)) for cell in (row.groups() if row else ("", "")))
    assert public_names(theirs) - public_names(ours) <= lacks
    assert ours.get_params(deep=False).keys() - theirs.get_params(deep=False).keys() <= adds
