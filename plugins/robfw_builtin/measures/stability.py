"""How well each cluster comes back when the sample is disturbed."""

import warnings
from typing import Any, ClassVar, Literal, TypeAlias, get_args

import numpy as np
from pydantic import Field

import robfw
from robfw_builtin.contaminations.noise import UniformNoise
from robfw_builtin.measures.base import MatchingMeasure
from robfw_builtin.problems.numbering import cluster_numbers
from robfw_builtin.problems.partitions import Similarity, clusters_in, require_partition

Resampling: TypeAlias = Literal["bootstrap", "subset", "jitter", "noise"]


class Stability(MatchingMeasure):
    """Each clean cluster's mean best Jaccard match over resamples."""

    name = "stability"
    headline = ("min_jaccard",)
    declared_quantities: ClassVar = {
        "min_jaccard": robfw.Quantity(title="least Jaccard match", better="higher", low=0, high=1),
        "dissolved": robfw.Quantity(better="lower", low=0, high=1),
        "failed_fits": robfw.Quantity(low=0),
        "*": robfw.Quantity(better="higher", low=0, high=1),
    }
    applies_contamination = False

    resampling: tuple[Resampling, ...] = Field(
        default=get_args(Resampling), min_length=1, description='of "bootstrap", "subset", "jitter", "noise"'
    )
    resamples: int = Field(default=50, ge=1, le=1_000_000, description="of each kind")
    subset: float = Field(default=0.5, gt=0, lt=1, description="the share of rows in a subset")
    jitter: float = Field(default=0.1, gt=0, le=100, description="in standard deviations within clusters")
    noise: float = Field(default=0.05, gt=0, lt=1, description="the share of rows replaced by uniform noise")

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"resamples": 2}]

    def check(self, combination: robfw.Combination) -> None:
        require_partition(combination.estimator)

    def evaluate(self, trial: robfw.Trial) -> robfw.Result:
        require_partition(trial.estimator, trial.clean_fit)
        labels = trial.clean_fit.labels
        clusters = clusters_in(labels)
        if not len(clusters):
            raise robfw.NotApplicable("the clean fit has no cluster")
        # With its amount left for another measure to search, a scheme has no sample of its own.
        sample = trial.clean if trial.combination.unset else trial.sample
        for each in trial.clean, sample:
            each.require_accepted_by(self)
        numbers = cluster_numbers(trial, trial.clean_fit, trial.clean.x)
        spread = _spread_within_clusters(trial.clean.x, labels)
        streams = dict(zip(get_args(Resampling), trial.rng.spawn(4), strict=True))

        # Jitter undoes rounding and a bootstrap makes ties, and neither should move the estimator's tuning.
        estimator = trial.estimator.frozen_at(sample.x) or trial.estimator
        matches: dict[str, robfw.Floats] = {}  # (resamples, clusters), NaN where a cluster had no row
        errors: list[Exception] = []
        for kind in dict.fromkeys(self.resampling):
            resamples = (self._resample(kind, sample, spread, streams[kind]) for _ in range(self.resamples))
            matches[kind] = np.array(
                [_matches(estimator, labels, each, streams[kind], errors) for each in resamples]
            )
        if errors:
            warnings.warn(f"some resamples' fits raised, and count as no match: {errors[0]!r}", stacklevel=2)

        pooled = np.concatenate(list(matches.values()))
        means = {kind: _column_means(each) for kind, each in matches.items()}
        means["jaccard"] = _column_means(pooled)
        means["dissolved"] = _column_means(np.where(np.isnan(pooled), np.nan, pooled <= 0.5))
        values = {
            f"{name}[{numbers[label]}]": mean
            for name, each in means.items()
            for label, mean in zip(clusters.tolist(), each.tolist(), strict=True)
        }
        return robfw.Result(
            {"min_jaccard": means["jaccard"].min(), "failed_fits": len(errors), **values},
            {"resampled": "clean" if sample is trial.clean else "contaminated"},
        )

    def _resample(
        self, kind: Resampling, sample: robfw.Sample, spread: robfw.Floats, rng: np.random.Generator
    ) -> robfw.Sample:
        x, origin, n = sample.x, sample.origin, len(sample.x)
        columns = sample.columns
        possible = (lambda rows: rows) if columns.guessed else columns.nearest
        if kind == "jitter":
            return sample.with_cells(possible(x + self.jitter * spread * rng.standard_normal(x.shape)))
        if kind == "noise":
            count = max(1, round(self.noise * n))
            box = robfw.Sample(x=x[origin >= 0] if origin.max() >= 0 else x)
            return sample.replace(
                rng.permutation(n)[:count], possible(UniformNoise().bad_rows(box, count, rng))
            )
        if kind == "subset":
            return sample.take(np.sort(rng.permutation(n)[: max(1, round(self.subset * n))]))
        rows = np.sort(rng.integers(n, size=n))
        is_repeat = np.append(False, np.diff(rows) == 0)  # fitted, but compared only once
        return robfw.Sample(x=x[rows], origin=np.where(is_repeat, -1, origin[rows]), columns=columns)


def _matches(
    estimator: robfw.Estimator,
    clean_labels: robfw.Ints,
    resample: robfw.Sample,
    rng: np.random.Generator,
    errors: list[Exception],
) -> robfw.Floats:
    try:
        labels = estimator.fit(resample, rng.spawn(1)[0]).labels
    except MemoryError:
        raise
    except Exception as error:
        errors.append(error)
        labels = np.full(len(resample.x), -1)
    similarity = Similarity.of(clean_labels, resample.origin, labels)
    present = np.isin(similarity.clusters, clean_labels[resample.origin[resample.origin >= 0]])
    return np.where(present, similarity.jaccard(), np.nan)


def _column_means(values: robfw.Floats) -> robfw.Floats:
    return np.asarray(np.ma.masked_invalid(values).mean(axis=0).filled(np.nan))


def _spread_within_clusters(x: robfw.Floats, labels: robfw.Ints) -> robfw.Floats:
    """A robust standard deviation for each column: 80% of Normal deviations are within 1.28 of them."""
    deviations = [x[labels == label] - np.median(x[labels == label], axis=0) for label in clusters_in(labels)]
    return np.asarray(np.quantile(np.abs(np.concatenate(deviations)), 0.8, axis=0) / 1.2816)
