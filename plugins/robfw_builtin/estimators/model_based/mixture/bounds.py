"""The theorems of Section 4 of Hennig (2004), each only where its assumptions hold.

The paper's s is the clean fit's number of components, and its r < s is here r <= `question.left`.
The proofs are the same for the loss of several components as for one.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np

import robfw
from robfw import Bound, Bounds, BreakdownQuestion, NotApplicable
from robfw_builtin.estimators.model_based.mixture.settings import MixtureSettings
from robfw_builtin.estimators.trimming_bound import require_lost_clusters_to_count
from robfw_builtin.settings import as_fraction

_MOST_OUTLIERS = 1e300  # that float64 can count


def mixture_bounds(mixture: MixtureSettings, question: BreakdownQuestion, rng: np.random.Generator) -> Bounds:
    """`mixture` must have its floor and noise density frozen."""
    require_lost_clusters_to_count(question.criterion)
    if question.x.shape[1] > 1:
        raise NotApplicable("the theorems of Hennig (2004) are for one column")
    if question.mode != "add":
        raise NotApplicable("the theorems of Hennig (2004) are for added points")
    if departure := _departure(mixture, question):
        raise NotApplicable(f"the theorems of Hennig (2004) do not cover {departure}")
    if isinstance(mixture.k, int) and mixture.noise != "improper":
        return _fixed_k(mixture, mixture.k, question)
    if question.criterion != "parameter":
        raise NotApplicable("Theorems 4.11 and 4.13 are for parameter breakdown")
    if isinstance(mixture.k, int):
        return _improper_noise(mixture, question, rng)
    if mixture.k != "bic" or mixture.noise == "improper" or mixture.min_scale_ratio is not None:
        raise NotApplicable("Theorems 4.13 and 4.16 are for the BIC under a floor, without improper noise")
    return _bic(mixture, question, rng)


def _departure(mixture: MixtureSettings, question: BreakdownQuestion) -> str | None:
    """What sets this estimator apart from the paper's.

    Theorem 4.11 needs only that components can be dropped and are no denser than the floor allows, so it also
    holds under a ceiling.
    """
    departures = {
        "the contaminated Normal": mixture.family == "contaminated",
        "tied scales": mixture.covariance in ("tied", "tied_diagonal"),
        "a cap on the noise": mixture.noise_cap() < 1,
        "a ceiling without improper noise": mixture.max_scale_factor and mixture.noise != "improper",
        "labels that flag outliers": mixture.outlier_quantile and question.criterion != "parameter",
    }
    return next((words for words, applies in departures.items() if applies), None)


def _fixed_k(mixture: MixtureSettings, k: int, question: BreakdownQuestion) -> Bounds:
    """Outliers far from the data and from each other take a component each."""
    has_ratio, has_noise = mixture.min_scale_ratio is not None, mixture.noise == "range"
    if question.left:
        theorem = "Corollary 4.7" if has_noise else "Corollary 4.5" if has_ratio else "Theorem 4.4"
        carried_over = "" if question.criterion == "parameter" else " with Remark 4.10"
        return Bounds(upper=Bound(k - question.left, theorem + carried_over))
    if question.criterion == "parameter" and not has_ratio:
        # Corollary 4.7 claims Remark 4.6 whole. But range noise takes a lone outlier at less cost than a
        # single Normal does, and it can take all the clean rows from t components.
        if mixture.family == "normal" and not (has_noise and k == 1):
            return Bounds(upper=Bound(k, "Remark 4.6" + " with Corollary 4.7" * has_noise))
        if mixture.family == "t" and (df := mixture.component_family(1).shape) >= 1 and not has_noise:
            return Bounds(lower=Bound(math.ceil(len(question.x) / as_fraction(df)), "Remark 4.6"))
    raise NotApplicable("Remark 4.6 does not cover the loss of every component of this mixture")


def _improper_noise(
    mixture: MixtureSettings, question: BreakdownQuestion, rng: np.random.Generator
) -> Bounds:
    log_noise = question.fit.extras["log_noise_density"]
    if _log_peak_density(mixture, question.fit) <= log_noise:
        raise NotApplicable("Theorem 4.11 needs a component at the floor to be denser than the noise")
    only_noise = len(question.x) * log_noise
    fewer = max([only_noise, *_log_likelihoods(mixture, question.x, question.left, rng).values()])

    def protects(g: int) -> bool:
        return fewer < improper_noise_guarantee(mixture, question.x, question.fit, g)

    return Bounds(lower=Bound(_first_unprotected(protects), "Theorem 4.11", searched=True))


def improper_noise_guarantee(mixture: MixtureSettings, x: robfw.Floats, fit: robfw.Fit, g: int) -> float:
    """The right side of (4.9)."""
    assert fit.centers is not None and fit.scatters is not None and fit.weights is not None
    n, family, scales = len(x), mixture.component_family(1), np.sqrt(fit.scatters[:, 0, 0])
    with np.errstate(divide="ignore", over="ignore"):
        heights = np.log(fit.weights / scales) + family.log_peak
        clusters = np.logaddexp.reduce(heights - family.rho(np.abs(x - fit.centers.T) / scales), axis=1)
    noise = math.log(fit.extras["noise_weight"] + g / n) + fit.extras["log_noise_density"]
    added = g * (noise - _log_peak_density(mixture, fit)) - (n + g) * math.log1p(g / n)
    return float(np.logaddexp(clusters, noise).sum()) + added


def _bic(mixture: MixtureSettings, question: BreakdownQuestion, rng: np.random.Generator) -> Bounds:
    x, fit, left, has_noise = question.x, question.fit, question.left, mixture.noise == "range"
    n, s, theorem = len(x), fit.k, "Theorem 4.16" if has_noise else "Theorem 4.13"
    if has_noise and _log_peak_density(mixture, fit) < fit.extras["log_noise_density"]:
        raise NotApplicable("Theorem 4.16 needs a component at the floor to be as dense as the noise")
    if left == 0:
        raise NotApplicable(f"{theorem} compares with fewer components, so it cannot bound the loss of all")
    assert fit.objective is not None
    likelihoods = _log_likelihoods(mixture, x, s - 1, rng) | {s: fit.objective}

    def protects(g: int) -> bool:
        is_allowed = mixture.max_k is None or s + g <= mixture.max_k  # the proof gives each point a component
        return is_allowed and all(bic_margin(likelihoods, r, n, g) > 0 for r in range(1, left + 1))

    lower, note = None, None
    if has_noise and fit.extras["noise_weight"] > 0:
        note = "Theorem 4.16 keeps the clean noise density, which one gross outlier destroys"
    else:
        lower = Bound(_first_unprotected(protects), theorem, searched=True)

    if has_noise:  # a gross outlier leaves the noise no density
        bare = mixture.replace(noise="none")
        likelihoods = _log_likelihoods(bare, x, max(s, bare.fit(x, rng).k), rng)
    uppers = [Bound(_gross_outliers_needed(likelihoods, left, n), theorem, searched=True)]
    if mixture.max_k is not None:
        uppers.append(Bound(mixture.max_k - left, "Corollary 4.7" if has_noise else "Theorem 4.4"))
    upper = min(uppers, key=lambda bound: bound.count)
    if upper.count == math.inf:
        return Bounds(lower=lower, note=note or "(4.13) needs more than 1e300 outliers")
    return Bounds(lower=lower, upper=upper, note=note)


def bic_margin(likelihoods: dict[int, float], r: int, n: int, g: int) -> float:
    """The bracket in (4.11). `likelihoods` are the maxima for 1 to s components."""
    s = max(likelihoods)
    price = (5 * g + 3 * (s - r)) / 2 * math.log(n + g) + n * math.log1p(g / n)
    return likelihoods[s] - likelihoods[r] - price


def _gross_outliers_needed(likelihoods: dict[int, float], left: int, n: int) -> float:
    """(4.13): the least g at which the BIC's penalty makes `left` or fewer components beat any more."""
    log_rows = min(
        max((likelihoods[s] - likelihoods[r]) / (3 / 2 * (s - r)) for s in likelihoods if s > left)
        for r in range(1, left + 1)
    )
    return max(1.0, math.exp(log_rows) // 1 - n + 1) if log_rows < math.log(_MOST_OUTLIERS) else math.inf


def _log_likelihoods(
    mixture: MixtureSettings, x: robfw.Floats, most: int, rng: np.random.Generator
) -> dict[int, float]:
    """The maxima for 1 to `most` components."""
    fits = {k: mixture.replace(k=k, max_k=None).fit(x, rng) for k in range(1, most + 1)}
    return {k: fit.objective for k, fit in fits.items() if fit.objective is not None}


def _log_peak_density(mixture: MixtureSettings, fit: robfw.Fit) -> float:
    """The log of the paper's f_max."""
    return mixture.component_family(1).log_peak - math.log(fit.extras["min_scale"])


def _first_unprotected(protects: Callable[[int], bool]) -> int:
    return next(g for g in itertools.count(1) if not protects(g))
