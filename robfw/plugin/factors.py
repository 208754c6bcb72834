"""The three kinds of plugin that an experiment crosses."""

import functools
import inspect
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from types import FunctionType
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from robfw.plugin.arrays import Floats, Ints
from robfw.plugin.base import Plugin
from robfw.plugin.bounds import Bounds, BreakdownQuestion
from robfw.plugin.columns import ColumnsLike
from robfw.plugin.equations import EstimatingFunction
from robfw.plugin.errors import InputError
from robfw.plugin.fit import Fit
from robfw.plugin.fitting import Handed, how_to_call
from robfw.plugin.population import Population
from robfw.plugin.problem import DEFAULT_PROBLEM, Problem
from robfw.plugin.roles import Role
from robfw.plugin.sample import Sample

_COUNT, _MODE = Role("count"), Role("mode")
_LONGEST_SEED = 8  # numbers; twice what NumPy's SeedSequence holds


class DataSource(Plugin):
    """Makes clean samples."""

    plugin_kind: ClassVar[str] = "data"

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Sample: ...

    def sample_shape(self) -> tuple[int, int] | None:
        """The rows and columns of every sample, if known. It lets a file be checked before the run."""
        return None

    def has_labels(self) -> bool | None:
        """Whether samples come with true labels, if known."""
        return None

    def has_response(self) -> bool | None:
        """Whether the last column is meant as a response, if known. With False, a regression is refused."""
        return None

    def axes(self) -> list[tuple[str, float]] | None:
        """For figures: each column's name, and the factor that restores its original units."""
        return None

    def stored_files(self) -> Mapping[str, bytes]:
        """By setting, what a store keeps in place of its file. With it, the samples must be the same."""
        return {}

    def population(self) -> Population | None:
        """The density that the rows are drawn from. Raise NotApplicable to say why there is none."""
        return None


class Contamination(Plugin):
    """Spoils a clean sample."""

    plugin_kind: ClassVar[str] = "contamination"

    accepts: ClassVar[Collection[str]]  # it has no value here, which would forbid a setting of that name
    """With "missing" in it, the scheme is applied to samples with missing cells too."""

    @abstractmethod
    def apply(self, sample: Sample, rng: np.random.Generator) -> Sample: ...

    def check(self, data: DataSource) -> None:
        """Raise ValueError to refuse these data before the run, or NotApplicable to skip them."""

    def declared_mode(self) -> Literal["add", "replace", "delete"] | None:
        """Whether it adds, replaces or deletes rows. With None, `Trial.mode` finds out by applying it."""
        return None

    def is_idle(self) -> bool:
        """Whether `apply` always returns its sample as it is, and so need not be called."""
        return False

    def unset(self) -> tuple[str, ...]:
        """Settings that `apply` needs and that were left out for a measure to search over."""
        if (name := _COUNT.name_in(self)) is None or name not in type(self).model_fields:
            return ()
        return (name,) if all(getattr(self, each) is None for each in Role.amounts_in(self)) else ()

    def with_count(self, count: int) -> "Contamination | None":
        """The same scheme with exactly `count` bad rows, or None if it has no count."""
        if (name := _COUNT.name_in(self)) is None or name not in type(self).model_fields:
            return None
        others = {key: getattr(self, key) for key in self.model_fields_set.difference(Role.amounts_in(self))}
        return self.model_validate(others | {name: count})

    def count_limit(self, clean: Sample) -> int | None:
        """The most bad rows that the scheme can give this sample, if there is a limit."""
        return len(clean.x) if _MODE.value_in(self) == "replace" else None

    def variants(self, labels: Ints) -> "list[Contamination]":
        """The forms of this scheme that a breakdown search should try, given the clean fit's labels."""
        return [self]

    def with_direction(self, direction: Floats) -> "Contamination | None":
        """The same scheme with its rows in this direction from the data, if its own was left open."""
        return None

    def population(self, clean: Population, n: int | None) -> Population | None:
        """What the scheme makes of a population, for n clean rows. Raise NotApplicable to say why nothing."""
        return None


class Estimator(Plugin):
    """Fits a sample.

    A subclass writes `fit(self, x, rng)`, and gets its own float64 copy of the rows and a Generator.
    Callers may pass any array-like, a DataFrame or a `Sample`, and for `rng` a Generator, a seed or nothing
    (seed 0). They may add `weights`, `groups` and `columns` by keyword. A method that draws nothing may write
    `fit(self, x, _)`, and then no Generator is made from a seed, which takes as long as a small fit.
    """

    plugin_kind: ClassVar[str] = "estimator"

    problem: ClassVar[str | Problem] = DEFAULT_PROBLEM
    """What it estimates: the name of an installed problem, or a problem itself. It may be a property."""

    accepts: ClassVar[Collection[str]]  # it has no value here, which would forbid a setting of that name
    """What it can honour: "missing" cells, as NaN; "weights", "groups" and "columns", which `fit` then gets
    by keyword; and "deletion", as a mode in `breakdown_bounds`. It may be a property."""

    if TYPE_CHECKING:

        def fit(self, x: Any, *args: Any, **kwargs: Any) -> Fit: ...

    else:

        @abstractmethod
        def fit(self, x, rng): ...

    def check_shape(self, rows: int, columns: int) -> None:
        """Raise ValueError to refuse, before the run, samples that are too small for these settings."""

    def more_thorough(self) -> "Estimator | None":
        """The same estimator with a much longer search for its optimum."""
        return None

    def frozen_at(self, x: Floats) -> "Estimator | None":
        """A copy whose data-dependent tuning is fixed at its values for these rows."""
        return None

    def has_scale_floor(self) -> bool:
        """Whether it keeps its scales above a floor of its own, so that a tiny one is no implosion."""
        return False

    def auxiliary_parameters(self) -> tuple[str, ...]:
        """Those that only accompany the estimate, as a median's MAD does. Its breakdown is not theirs."""
        return ()

    def refit(self, x: Floats, start: Fit) -> Fit | None:
        """The local optimum for these rows that a fit of other rows leads to, if it is a valid start."""
        return None

    def merit(self, fit: Fit) -> float | None:
        """What the estimator maximises, such as a penalised log-likelihood, to rank fits of one sample."""
        return None

    def breakdown_bounds(self, question: BreakdownQuestion, rng: np.random.Generator) -> Bounds | None:
        """What theory proves of the breakdown. Raise NotApplicable to say which assumption fails."""
        return None

    def estimating_function(self, columns: int) -> EstimatingFunction | None:
        """The equations that a fit solves. Raise NotApplicable to say why these settings have none."""
        return None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not is_checked(cls.fit):
            cls.fit = checked(cls.fit)  # type: ignore[method-assign]


def is_checked(value: object) -> bool:
    """Whether `checked` made it. A decorator on top of that would copy an attribute, but not the code."""
    return isinstance(value, FunctionType) and value.__code__ in checked.__code__.co_consts


def checked(fit: Callable[..., Fit]) -> Callable[..., Fit]:
    """An estimator's `fit`, with its input and its result checked."""
    draws = list(inspect.signature(fit, follow_wrapped=False).parameters)[2:3] != ["_"]

    @functools.wraps(fit)
    def checked_fit(
        self: Estimator,
        x: ArrayLike | Sample,
        rng: np.random.Generator | int | None = None,
        *,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        columns: ColumnsLike | None = None,
    ) -> Fit:
        handed = Handed(self, x, weights, groups, columns)
        n, p = handed.rows.shape
        is_seed = rng is None or (type(rng) is int and rng >= 0)
        result = handed.to(fit, self, rng if is_seed and not draws else _generator(rng, n))
        if not isinstance(result, Fit):
            raise TypeError(f"fit must return a robfw.Fit, not {type(result).__name__}")
        if result.labels is not None and len(result.labels) != n:
            raise ValueError(f"fit returned {len(result.labels)} labels for {n} rows")
        if result.memberships is not None and len(result.memberships) != n:
            raise ValueError(f"fit returned memberships for {len(result.memberships)} of {n} rows")
        if result.centers is not None and result.centers.shape[1] != p:
            raise ValueError(f"fit returned centers of shape {result.centers.shape} for {p} columns")
        return result

    how_to_call(checked_fit)
    return checked_fit


def _generator(rng: Any, rows: int) -> np.random.Generator:
    """NumPy takes any list of whole numbers for a seed, so it would not refuse `fit(X, y)`."""
    if isinstance(rng, np.random.Generator):
        return rng
    if not isinstance(rng, int | None) and np.ndim(rng) and (len(rng) == rows or len(rng) > _LONGEST_SEED):
        raise InputError(
            f"the second argument of fit is a seed or a Generator, but it has {len(rng)} entries. fit takes "
            "one table, and a regression's response is its last column: fit(np.column_stack([X, y]))"
        )
    return np.random.default_rng(0 if rng is None else rng)
