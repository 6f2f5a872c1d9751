import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline

import gpuclf
from gpuclf.backend import override
from gpuclf.input import features
from tests.contracts.table import assert_same

X = np.maximum(np.random.default_rng(0).normal(size=(60, 4)), 0)
Y = (X[:, 0] > X[:, 1]).astype(int)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_a_matrix_too_large_to_make_dense_is_refused_with_its_size():
    huge, y = sparse.eye_array(200_000, format="csr"), np.arange(200_000) % 2
    dense_only = gpuclf.QuadraticDiscriminantAnalysis()
    for model in (gpuclf.BaggingClassifier(dense_only), gpuclf.GridSearchCV(dense_only, {"reg_param": [0.1, 0.2]})):
        with pytest.raises(ValueError, match=r"needs dense columns.*298\.02 GiB, past the limit of 1 GiB"):
            model.fit(huge, y)


def test_sparse_queries_are_made_dense_a_block_at_a_time(put, monkeypatch):
    bayes = gpuclf.GaussianNB().fit(put(X), np.array(["no", "yes"])[Y])
    near = gpuclf.KNeighborsClassifier(metric="gower").fit(put(X), Y)
    expected = [bayes.predict(X), near.predict_proba(X), near.kneighbors(X, 2)]
    rows, make_dense = [], features.make_dense
    monkeypatch.setattr(
        features, "make_dense", lambda part, owner: rows.append(part.shape[0]) or make_dense(part, owner)
    )
    queries = put(sparse.coo_array(X))
    with override(budget=X[:20].nbytes):
        assert_same([bayes.predict(queries), near.predict_proba(X=queries), near.kneighbors(queries, 2)], expected)
    assert rows == [20] * 9


def test_a_search_scores_sparse_data_as_it_does_dense(put):
    def scores(data):
        search = gpuclf.GridSearchCV(gpuclf.DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3]}, cv=3)
        return search.fit(put(data), Y).cv_results_["mean_test_score"]

    assert_array_equal(scores(sparse.csr_array(X)), scores(X))


def test_a_tensor_is_read_without_a_copy(torch):
    tensor = torch.tensor(X, requires_grad=True)
    array, _ = features.read_features(tensor, features.Accepts(), "Model")
    assert type(array) is np.ndarray
    assert array.ctypes.data == tensor.data_ptr()


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "int32", "bool"])
def test_a_tensor_of_any_type_is_read_exactly(torch, dtype):
    tensor = torch.tensor(10 * X).to(getattr(torch, dtype))
    assert_array_equal(features.read_features(tensor, features.Accepts(), "Model")[0], tensor.double().numpy())


def test_every_kind_of_answer_to_a_tensor_is_a_tensor_but_text(torch):
    tensor, labels = torch.tensor(X), torch.tensor(Y)
    boosted = gpuclf.AdaBoostClassifier(n_estimators=2).fit(tensor, labels, sample_weight=torch.ones(60))
    results = [
        *gpuclf.KNeighborsClassifier().fit(tensor, labels).kneighbors(tensor),
        *boosted.staged_predict_proba(tensor),
        gpuclf.DecisionTreeClassifier().fit(tensor, labels).apply(tensor),
    ]
    assert [type(result) for result in results] == [torch.Tensor] * 5
    assert boosted.score(tensor, labels) == gpuclf.metrics.accuracy_score(labels, boosted.predict(tensor))
    assert gpuclf.GaussianNB().fit(tensor, np.array(["no", "yes"])[Y]).predict(tensor).dtype.kind == "U"


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
@pytest.mark.parametrize(
    "model", [gpuclf.GaussianNB(), make_pipeline(gpuclf.StandardScaler(), gpuclf.GaussianNB())], ids=["batch", "alone"]
)
def test_out_of_fold_predictions_for_a_tensor_are_a_tensor(torch, model, method):
    result = gpuclf.cross_val_predict(model, torch.tensor(X), torch.tensor(Y), method=method)
    assert type(result) is torch.Tensor
    assert_array_equal(result.numpy(), gpuclf.cross_val_predict(model, X, Y, method=method))


def test_a_sparse_tensor_is_refused_by_name(torch):
    with pytest.raises(TypeError, match="sparse tensors"):
        gpuclf.GaussianNB().fit(torch.tensor(X).to_sparse(), Y)
