"""The specification of the stored format: every name that a pickle may hold.

The names on the left and the fields are in users' files, and change only with `FORMAT`. The paths on the right say
where today's code keeps each thing, and follow any refactoring. They are text, so that a load imports only what it
needs.
"""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, NamedTuple, TypeAlias

import gpuclf
from gpuclf.storage import conversions

FORMAT = 3
STATE_KEY = "__gpuclf__"  # in an object's state, beside its parameters: the format number and the `PARTS`
FORM_KEY = "__form__"  # in a stored record, beside its fields: its name in `FORMS`

Fields: TypeAlias = dict[str, Any]


class Form(NamedTuple):
    """How one class of record is stored."""

    path: str  # of the class, under gpuclf
    fields: str  # as stored, with spaces between them
    to_stored: Callable[[Fields], Fields] = dict  # from the record's own fields, where those differ
    from_stored: Callable[[Fields], Fields] = dict
    as_given: tuple[str, ...] = ()  # fields that hold the user's own objects, which are not looked into


# The attributes that hold records, by their stored names. All others are stored as they are, under their own names.
PARTS = {
    "fit": "_fitted",
    "columns": "_schema",
    "classes": "_labels",
    "inner": "_inner_at_fit",
    "out_of_bag": "_out_of_bag",
    "draws": "_draws",
    "design": "_design",
}

FORMS = {
    # Shared
    "columns": Form(
        "input.features:Schema",
        "n_features names categories labels scales exact column_target",
        conversions.plain_times,
        as_given=("categories", "labels", "scales"),
    ),
    "moments": Form("ops.moments:Moments", "weight mean scatter magnitude"),
    "diagonal_gaussians": Form("core.maths.gaussians:DiagonalGaussians", "mean variance precision_root log_peak"),
    "full_gaussians": Form("core.maths.gaussians:FullGaussians", "mean covariance centre whitener log_peak"),
    "sparse_rows": Form("ops.sparse:SparseRows", "values columns starts n_features"),
    "scaling": Form("models.preprocessing.scaler:Scaling", "status moments variance scale"),
    # Naive Bayes
    "bayes": Form("models.bayes.base:BayesFit", "status weight priors counts likelihood"),
    "outcomes": Form("models.bayes.smoothing:Outcomes", "log never"),
    "numeric_counts": Form("models.bayes.gaussian:NumericCounts", "moments good"),
    "numeric_likelihood": Form("models.bayes.gaussian:NumericLikelihood", "gaussians epsilon"),
    "category_counts": Form("models.bayes.categorical:CategoryCounts", "counts invalid widths named least"),
    "category_likelihood": Form("models.bayes.categorical:CategoryLikelihood", "outcomes widths"),
    "mixed_counts": Form("models.bayes.mixed:MixedCounts", "kinds numeric categorical"),
    "mixed_likelihood": Form("models.bayes.mixed:MixedLikelihood", "kinds numeric categorical"),
    "word_counts": Form("models.bayes.words:WordCounts", "counts invalid rule"),
    "multinomial_likelihood": Form("models.bayes.words:MultinomialLikelihood", "words"),
    "bernoulli_likelihood": Form("models.bayes.words:BernoulliLikelihood", "outcomes threshold"),
    "augmented_bayes": Form(
        "models.bayes.augmented.fitted:AugmentedFit",
        "status class_weights priors alpha parents order counts known widths",
    ),
    # Linear models, discriminants and networks
    "linear": Form("core.maths.posterior:LinearFit", "status centre coef offset"),
    "least_squares": Form("models.linear.least_squares:LeastSquaresFit", "status centre coef offset rank"),
    "logistic": Form(
        "models.linear.logistic.estimator:LogisticFit",
        "status centre coef offset iterations solver",
        conversions.drop_separable,
    ),
    "linear_discriminant": Form(
        "models.discriminant.linear:LinearDiscriminantFit",
        "status centre coef offset priors mean shared_coef covariance padded",
    ),
    "covariance_matrix": Form("models.discriminant.pooled:CovarianceMatrix", "covariance"),
    "covariance_rows": Form("models.discriminant.pooled:CovarianceRows", "rows ridge"),
    "quadratic_discriminant": Form(
        "models.discriminant.quadratic:QuadraticDiscriminantFit", "status priors singular gaussians"
    ),
    "network": Form(
        "models.network.fit:NetworkFit",
        "status centre scale standardized weights biases activation losses validation_scores n_rows",
    ),
    # Support vectors
    "support_vectors": Form(
        "models.svm.fitted:SupportFit",
        "status vectors vector_rows centre n_terms terms coef intercept steps gammas gamma_of_candidate present "
        "class_weight n_rows kernel degree coef0 break_ties calibrator",
    ),
    # Neighbours
    "neighbors": Form(
        "models.neighbors.voting:FittedNeighbors",
        "status X targets copies most_rows repeats n_classes geometry candidates choices",
    ),
    "geometry": Form("models.neighbors.geometry:Geometry", "metric categories method leaf_size"),
    "vote": Form("models.neighbors.voting:Candidate", "k weights", as_given=("weights",)),
    "local_planes": Form(
        "models.neighbors.local_regression.planes:LocalPlanes", "status X targets weights counts most_neighbors"
    ),
    # Trees
    "trees": Form(
        "models.tree.fitted:FittedTrees",
        "status nodes roots seeds ends cut counts gaps criterion multiway float32 orders failure",
    ),
    "nodes": Form(
        "models.tree.nodes:Nodes",
        "n_children first_child feature multiway threshold missing_left category tree depth size weight value variance",
        conversions.unlink_nodes,
        conversions.link_nodes,
    ),
    "category_orders": Form("ops.descent.packed_nodes:CategoryOrders", "first_slot positions"),
    "boosted_trees": Form(
        "models.boosting.fitted:BoostedTrees",
        "status baseline rate_of n_rounds roots first_child feature threshold missing_left value levels ranks "
        "stops_early train_score validation_score",
    ),
    # Ensembles and wrappers
    "bags": Form("models.ensemble.voting:FittedBags", "status parts counts n_classes hard"),
    "deciding_bags": Form("models.ensemble.voting:DecidingBags", "status parts counts n_classes hard"),
    "bag_group": Form("models.ensemble.voting:Part", "fitted seeds features columns"),
    "draws": Form(
        "models.ensemble.bags:DrawRecipe", "seed n_rows y weights n_classes bootstrap max_samples balanced_bootstrap"
    ),
    "out_of_bag": Form("models.ensemble.members:_OutOfBag", "estimate score"),
    "adaboost": Form("models.ensemble.adaboost:FittedBoost", "status rounds weights errors seeds present counts"),
    "costs": Form("models.meta.costs:CostRule", "status inner costs"),
    "one_vs_rest": Form("models.meta.multiclass.one_vs_rest:RestFit", "status parts present confidence multilabel"),
    "one_vs_one": Form("models.meta.multiclass.one_vs_one:PairsFit", "status parts present confidence"),
    "calibrated": Form(
        "models.meta.calibration.fitted:CalibratedFit",
        "status parts present confidence calibrator fold_messages",
        conversions.list_messages,
        conversions.key_messages,
    ),
    "sigmoid": Form("models.meta.calibration.calibrators:Sigmoid", "slope intercept"),
    "isotonic": Form("models.meta.calibration.calibrators:Isotonic", "knots heights"),
    "temperature": Form("models.meta.calibration.calibrators:Temperature", "beta"),
    # Other libraries' estimators
    "foreign": Form("core.foreign.fits:Foreign", "estimator", as_given=("estimator",)),
    "foreign_fits": Form(
        "core.foreign.fits:ForeignFits", "status members n_classes", conversions.list_members, conversions.key_members
    ),
    "foreign_member": Form(
        "core.foreign.fits:_Member",
        "estimator classes status message",
        from_stored=conversions.name_status,
        as_given=("estimator",),
    ),
    # Flags from pictures
    "design": Form("problems.flags.picture:_Design", "colours raster"),
    "raster": Form("problems.flags.raster:Raster", "classes n_classes box"),
}

# What users may pickle, apart from the classes that gpuclf exports.
UNEXPORTED = {
    "tree_": "models.tree.structure:Tree",
    "scorer_": "selection.scorers:NamedScorer",
    "canton": "problems.flags.designs:Canton",
    "czech": "problems.flags.designs:Czech",
    "japan": "problems.flags.designs:Japan",
    "norway": "problems.flags.designs:Norway",
    "poland": "problems.flags.designs:Poland",
    "quartered": "problems.flags.designs:Quartered",
    "saltire": "problems.flags.designs:Saltire",
    "stripes": "problems.flags.designs:Stripes",
    "picture": "problems.flags.picture:PictureFlag",
    "gaussians": "problems.normal:Gaussians",
    "led": "problems.led:LED",
    "logistic": "problems.logistic:Logistic",
    "mixture": "problems.normal:Mixture",
    "ringnorm": "problems.breiman:RingNorm",
    "spheres": "problems.spheres:Spheres",
    "threenorm": "problems.breiman:ThreeNorm",
    "twonorm": "problems.breiman:TwoNorm",
    "waveform": "problems.breiman:Waveform",
}


def class_at_path(path: str) -> type:
    return resolve_name(f"gpuclf.{path}")


def path_of(kind: type) -> str | None:
    """The path of one of gpuclf's classes, or None for any other."""
    package, _, module = kind.__module__.partition(".")
    return f"{module}:{kind.__qualname__}" if package == "gpuclf" else None


def public_name(kind: type) -> str | None:
    """What a pickle calls a class. A user's has no such name, and is pickled by its module as usual."""
    path = path_of(kind)
    if path and kind.__name__ in gpuclf.__all__:
        return f"gpuclf.{kind.__name__}"
    return next((name for name, known in UNEXPORTED.items() if known == path), None)


def public_class(name: str) -> type | None:
    """The class that has this `public_name`, if this version has it."""
    if name in UNEXPORTED:
        return class_at_path(UNEXPORTED[name])
    kind = getattr(gpuclf, name.removeprefix("gpuclf."), None)
    return kind if isinstance(kind, type) else None
