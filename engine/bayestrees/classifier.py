"""Both samplers as scikit-learn classifiers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from bayestrees.bart.sampler import BartChain, BartPrior, TreeGroup, choose_bart_defaults
from bayestrees.cart.sampler import CART_STRATEGIES, CartChain, build_clustered_rules
from bayestrees.chains import Chain, Schedule, run_chains
from bayestrees.ensemble import summarize_draws
from bayestrees.parallel import map_blocks
from bayestrees.types import Array

ChainConstructor = Callable[[np.random.Generator], Chain]
_MAX_BIN_EDGES = 255
_BINNING_SAMPLE_SIZE = 100_000
_PARAMETER_MINIMUMS = {"chains": 1, "burn_in": 0, "samples": 1, "thin": 1, "trees": 1, "min_samples_leaf": 1}

_SHARED_DOCSTRING = """chains, burn_in, samples, thin : int, optional
        The number of chains, the discarded and the sampled steps per chain, and the interval between
        kept samples. The defaults depend on the size of the data or on the strategy.
    random_state : int, RandomState or None, default=0
        An integer makes the fit reproducible, regardless of `n_jobs`.
    n_jobs : int, optional
        Threads for training. None and -1 use every core, -2 all but one.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    feature_importances_ : ndarray of shape (features,)
        The fraction of all splits that use each feature.
    acceptance_ : dict
        The fraction of proposals accepted, by move.
    log_likelihood_ : ndarray of shape (chains, points)
        Traces over burn-in and samples.
    ensemble_ : bayestrees.ensemble.Ensemble
        The posterior draws, ordered by chain.
    n_features_in_, feature_names_in_
        As in scikit-learn."""


@dataclass(eq=False, repr=False, kw_only=True)
class _BaseTreeClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    chains: int | None = None
    burn_in: int | None = None
    samples: int | None = None
    thin: int | None = None
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("{shared}", _SHARED_DOCSTRING)

    def _build_sampler(self, codes: Array, outcome: Array) -> tuple[ChainConstructor, Schedule]:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to `X` of shape (rows, features), without NaN, and `y` of shape (rows,), with two labels."""
        for name, value in self.get_params().items():
            if name in _PARAMETER_MINIMUMS and value is not None:
                check_scalar(value, name, Integral, min_val=_PARAMETER_MINIMUMS[name])
        table, labels = validate_data(self, X, y)
        check_classification_targets(labels)
        self.classes_, outcome = np.unique(labels, return_inverse=True)
        if (class_count := len(self.classes_)) != 2:
            raise ValueError(f"Only binary classification is supported. y has {class_count} class(es).")
        self.bin_edges_ = [_compute_bin_edges(column) for column in table.T]
        create_chain, default_schedule = self._build_sampler(self._encode_features(table), outcome == 1)
        schedule = default_schedule.apply_overrides(self.chains, self.burn_in, self.samples, self.thin)
        thread_count = None if self.n_jobs is None else effective_n_jobs(self.n_jobs)
        seed = self._resolve_seed()
        pooled = run_chains(lambda _, rng: create_chain(rng), schedule, seed, thread_count=thread_count)
        self.ensemble_, self.log_likelihood_ = pooled.ensemble, pooled.log_likelihood
        self.acceptance_ = pooled.acceptance
        split_counts = pooled.ensemble.count_splits(self.n_features_in_)
        self.feature_importances_ = split_counts / max(split_counts.sum(), 1)
        return self

    def predict_draws(self, X: ArrayLike) -> Array:
        """Return posterior draws of the second class's probability for `X`, with shape (rows, draws)."""
        return self._reduce_draws(X, np.transpose).T

    def predict_summary(self, X: ArrayLike, level: float = 0.95) -> Array:
        """Return the second class's probability for `X`, and its credible interval of probability `level`.

        The result has shape (rows, 3): mean, lower bound and upper bound.
        """
        return self._reduce_draws(X, partial(summarize_draws, level=level)).T

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return posterior mean probabilities for `X`, with shape (rows, 2) in the order of `classes_`."""
        positive = self._reduce_draws(X, lambda draws: draws.mean(axis=1, dtype=float))
        return np.column_stack([1 - positive, positive])

    def predict(self, X: ArrayLike) -> Array:
        """Return the more probable label for each row of `X`, with shape (rows,)."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[class_indices])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _resolve_seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _reduce_draws(self, X: ArrayLike, reduce: Callable[[Array], Array]) -> Array:
        check_is_fitted(self, "ensemble_")
        codes = self._encode_features(validate_data(self, X, reset=False, ensure_min_samples=0))[:, None]
        return map_blocks(lambda rows: reduce(self.ensemble_.predict_draws(codes[..., rows])), codes.shape[2])

    def _encode_features(self, table: Array) -> Array:
        """Return the uint8 bin codes (features, rows) of `table` (rows, features)."""
        pairs = zip(self.bin_edges_, table.T, strict=True)
        return np.array([np.searchsorted(edges, column).astype(np.uint8) for edges, column in pairs])


@dataclass(eq=False, repr=False, kw_only=True)
class TreeSumClassifier(_BaseTreeClassifier):
    """Bayesian additive regression trees (BART) with a probit link, optionally monotone.

    Parameters
    ----------
    trees : int, optional
        The number of trees in the sum.
    monotone : sequence of shape (features,), or dict by column name, optional
        1 where the second class's probability is non-decreasing in a feature, -1 where it is
        non-increasing, and 0 where it is unconstrained.
    {shared}
    """

    trees: int | None = None
    monotone: Sequence[int] | Mapping[str, int] | None = None

    def _build_sampler(self, codes: Array, outcome: Array) -> tuple[ChainConstructor, Schedule]:
        tree_count, schedule = choose_bart_defaults(len(outcome))
        group = TreeGroup(self.trees or tree_count, range(self.n_features_in_))
        prior = BartPrior([group], self._resolve_directions())
        return partial(BartChain, codes, outcome, prior), schedule

    def _resolve_directions(self) -> list[int]:
        directions = {} if self.monotone is None else self.monotone
        if isinstance(directions, Mapping):
            names: Any = getattr(self, "feature_names_in_", range(self.n_features_in_))
            if unknown := directions.keys() - set(names):
                raise ValueError(f"monotone names {unknown.pop()!r}, which is not a column of X")
            directions = [directions.get(name, 0) for name in names]
        if np.shape(directions) != (self.n_features_in_,) or not np.isin(directions, (-1, 0, 1)).all():
            raise ValueError(f"monotone must be {self.n_features_in_} values of 1, -1 or 0, got {directions}")
        return list(directions)


@dataclass(eq=False, repr=False, kw_only=True)
class SingleTreeClassifier(_BaseTreeClassifier):
    """Bayesian CART: one classification tree per draw, sampled by reversible-jump MCMC.

    Parameters
    ----------
    strategy : {"default", "published", "restarting"}, default="default"
        The preset of proposal settings and chain schedule.
    min_samples_leaf : int, default=10
        The minimum number of rows in a leaf.
    size_penalty : float, optional
        The decrease in log prior per additional leaf. The default depends on `strategy`.
    {shared}
    """

    strategy: str = "default"
    min_samples_leaf: int = 10
    size_penalty: float | None = None

    def _build_sampler(self, codes: Array, outcome: Array) -> tuple[ChainConstructor, Schedule]:
        if self.strategy not in CART_STRATEGIES:
            raise ValueError(f"strategy must be one of {', '.join(CART_STRATEGIES)}, got {self.strategy!r}")
        settings, schedule = CART_STRATEGIES[self.strategy]
        penalty = settings.size_penalty if self.size_penalty is None else self.size_penalty
        if not np.isfinite(penalty):
            raise ValueError(f"size_penalty must be finite, got {penalty}")
        settings = replace(settings, min_leaf_rows=self.min_samples_leaf, size_penalty=penalty)
        return partial(CartChain, build_clustered_rules(codes, outcome), settings), schedule


def _compute_bin_edges(column: Array) -> Array:
    """Return midpoints between the distinct values of `column`, or between quantiles if it has too many."""
    values = np.unique(column).astype(float)
    if len(values) > _MAX_BIN_EDGES + 1:
        sample = column[:: max(len(column) // _BINNING_SAMPLE_SIZE, 1)]
        values = np.unique(np.quantile(sample, np.linspace(0, 1, _MAX_BIN_EDGES + 1)))
    return np.asarray(values[:-1] / 2 + values[1:] / 2)
