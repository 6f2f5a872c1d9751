import numpy as np

import gpuclf
from gpuclf.backend import fused, host, move, namespace, to_host
from gpuclf.backend.fusion import Formula, formulas
from tests.emulator.counting import counted
from tests.models.bundled import blobs


@fused
def _clipped_quotient(xp, top, bottom, most):
    return xp.where(bottom > 0, xp.minimum(top / bottom + 1e-9, most), 1e-300)


def test_a_formula_broadcasts_and_keeps_the_digits_of_its_numbers(put):
    found = _clipped_quotient(put(np.array([[0.0], [1.0]])), put(np.array([-1.0, 4.0, 1.0])), 0.3)
    assert to_host(found).tolist() == [[1e-300, 1e-9, 1e-9], [1e-300, 0.25 + 1e-9, 0.3]]


def test_a_formula_is_one_launch(emulated):
    values = emulated.ones(3)
    with emulated.active(), counted() as counts:
        _clipped_quotient(values, values, 0.3)
    assert counts.total["launches"] == 1


def test_every_formula_gives_numpys_values_shapes_and_types(put, monkeypatch):
    """A model that brings a new formula belongs in the list."""
    models = [
        gpuclf.LogisticRegression(),
        gpuclf.LinearDiscriminantAnalysis(),
        gpuclf.QuadraticDiscriminantAnalysis(reg_param=0.1),
        gpuclf.GaussianNB(),
        gpuclf.SVC(),
        # A GPU would train narrower networks in a kernel.
        *(gpuclf.MLPClassifier(200, unit, tol=9, n_iter_no_change=1, random_state=0) for unit in ("tanh", "logistic")),
    ]
    launch, reached = Formula.__call__, set()

    def checked(formula, *operands):
        results, expected = launch(formula, *operands), formula.function(host, *move(operands, host))
        shape = np.broadcast_shapes(*(getattr(operand, "shape", ()) for operand in operands))
        for found, wanted in zip(*(r if isinstance(r, tuple) else [r] for r in (results, expected)), strict=True):
            assert wanted.shape == shape
            np.testing.assert_allclose(to_host(found), wanted, rtol=1e-12, atol=1e-15, strict=True)
        reached.add(formula)
        return results

    monkeypatch.setattr(Formula, "__call__", checked)
    X, y = blobs(features=2)
    for model in models:
        model.fit(put(X), y)
    gpuclf.KNeighborsClassifier(weights="distance").fit(put(X), y).predict(put(X))
    models[0].fit(put(X), y == 0).decision_function(put(X))
    gpuclf.GridSearchCV(models[0], {"C": [1, 2]}, cv=2, scoring="neg_brier_score").fit(put(X), y == 0)
    study = {"data": {"flag": "poland", "n": 30, "n_test": 30}, "models": {"nb": {"class": "GaussianNB"}}}
    study |= {"replicates": 1, "scores": ["calibration_slope"]}
    rows = gpuclf.run_sweep(study, device=namespace(put(X)), progress=False).to_pandas()
    assert list(rows["error"].dropna()) == []  # a sweep reports a failed check as a failed fit
    ours = [formula for formula in formulas if formula.function.__module__.startswith("gpuclf.")]
    assert [formula.function.__name__ for formula in ours if formula not in reached] == []
