"""The formats that only add parameters and fields to the one before. Their values here keep the old behaviour."""

from typing import Any, NamedTuple

from gpuclf.storage.forms import FORM_KEY, STATE_KEY, Fields, path_of


class Additions(NamedTuple):
    """What is new in one format."""

    parameters: dict[str, Fields]  # by the path of a class, which stands for its subclasses too
    fields: dict[str, Fields]  # by the name of a form

    def migrate(self, kind: type, state: Fields) -> Fields:
        """The state in this format, from that in the one before."""
        for path in map(path_of, kind.__mro__):
            state = self.parameters.get(path or "", {}) | state
        return state | {STATE_KEY: {name: self._with_new_fields(part) for name, part in state[STATE_KEY].items()}}

    def _with_new_fields(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(self._with_new_fields, value))
        if not (isinstance(value, dict) and FORM_KEY in value):
            return value
        fields = {name: self._with_new_fields(field) for name, field in value.items()}
        return self.fields.get(value[FORM_KEY], {}) | fields


ADDITIONS = {
    2: Additions(
        parameters={
            "models.ensemble.members:BaggedModel": {"verbose": 0},
            "models.linear.logistic.estimator:LogisticRegression": {"verbose": 0},
            "models.meta.multiclass.one_vs_rest:OneVsRestClassifier": {"verbose": 0},
        },
        fields={"support_vectors": {"calibrator": None}},
    ),
    3: Additions(parameters={"models.network.estimator:MLPClassifier": {"precision": "float64"}}, fields={}),
}
