"""From a formula and a table to a sample, with a column for each term and the response last."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import DataMismatchWarning
from formulaic.materializers import PandasMaterializer
from formulaic.parser.types import Factor, Term
from numpy.typing import NDArray

import robfw
from robfw import Floats
from robfw_builtin.data.errors import LIMITS
from robfw_builtin.data.formulas.aliases import Aliases
from robfw_builtin.data.formulas.factors import is_factor, like, normalised, taken
from robfw_builtin.data.formulas.parsing import Formula

Flags: TypeAlias = NDArray[np.bool_]


class _NamedRows:
    """All that `Sample` needs of a table. A DataFrame takes longer to make than a small fit."""

    def __init__(self, x: Floats, columns: list[str]) -> None:
        self._x, self.columns = x, columns

    def __array__(self, dtype: object = None, copy: object = None) -> Floats:
        return self._x


class Terms:
    """A formula applied to a table. `weights` and `cluster` name columns, and `kinds` are by column.

    Attributes
    ----------
    sample
        The usable rows, with no column for the intercept.
    rows
        Their positions in the table.
    left_out
        The positions of the other rows, by the first reason that applies to each.
    dropped
        The reason for each empty level and collinear column, by its name.
    columns
        The names of each term's columns, in the order in which the terms are written.
    """

    def __init__(
        self,
        formula: Formula,
        table: pd.DataFrame,
        weights: str | None = None,
        cluster: str | None = None,
        kinds: Mapping[str, str] | None = None,
    ) -> None:
        self.formula, self._state, self.dropped = formula, dict[str, Any](), dict[str, str]()
        formula.require_columns()
        frame = _renumbered(table)
        values, reasons = self._evaluated(list(formula.factors), frame)
        if is_factor(response := values[formula.response]) or np.ndim(response) != 1:
            raise robfw.InputError(_not_a_response(formula.response, response))
        of_rows = {name: formula.column(frame, name) for name in (weights, cluster) if name is not None}
        reasons |= {f"{name} is missing": column.isna().to_numpy() for name, column in of_rows.items()}
        row_weights = None if weights is None else _as_weights(of_rows[weights], table.index)
        reasons |= {} if row_weights is None else {f"the weight {weights} is 0": row_weights == 0}
        self.rows, self.left_out = _usable(reasons, len(frame))
        if not len(self.rows):
            why = ", or ".join(self.left_out) or "the table is empty"
            raise robfw.InputError(f"no row can be used: {why}")
        rows = self.rows if self.left_out else slice(None)

        values = {expr: self._with_levels_in_use(expr, each, rows) for expr, each in values.items()}
        x, written = self._learn_matrix(values)
        x, names = x[:, int(formula.has_intercept) :], [name for own in written.values() for name in own]
        names = names[int(formula.has_intercept) :]
        self._aliases = Aliases(x, formula.has_intercept)
        for d in sorted({*range(len(names))} - {*(kept := self._aliases.kept)}):
            self.dropped[names[d]] = "collinear with the terms before it" if x[:, d].any() else "always 0"
        self.columns = {t: [c for c in written[t] if c not in self.dropped] for t in map(str, formula.terms)}
        x = np.column_stack([x if len(kept) == len(names) else x[:, kept], values[formula.response]])
        names = [*(names[d] for d in kept), formula.response]
        if formula.has_intercept and "Intercept" in names[:-1]:
            raise robfw.InputError("a column named Intercept would pass for the intercept. Rename it.")
        given = {name: kind for name, kind in (kinds or {}).items() if name in names and kind != "factor"}
        if formula.response not in given and (x[:, -1] == (x[:, -1] > 0)).all():
            given[formula.response] = "binary"  # even if it is named like its neighbour's fellow dummy
        self.sample = robfw.Sample(
            x=_NamedRows(x, names),
            columns=self._kinds(x, names, values) | given,
            row_weights=None if row_weights is None else row_weights[rows],
            groups=None if cluster is None else pd.factorize(of_rows[cluster].iloc[rows])[0],
        )

    def carriers(self, table: pd.DataFrame) -> tuple[Floats, Flags]:
        """For new rows, with NaN in any that has a gap, and which rows the fitted ones say nothing of."""
        wanted = dict.fromkeys(factor.expr for term in self.formula.terms for factor in term.factors)
        values, reasons = self._evaluated(
            [e for e in wanted if e in self.formula.factors], _renumbered(table)
        )
        rows, _ = _usable(reasons, len(table))
        x, unknown = np.full((len(table), len(self._aliases.kept)), np.nan), np.zeros(len(table), dtype=bool)
        if len(rows):
            values = {expr: self._with_known_levels(expr, taken(each, rows)) for expr, each in values.items()}
            whole = self._matrix(values, len(rows))[:, int(self.formula.has_intercept) :]
            x[rows], unknown[rows] = whole[:, self._aliases.kept], self._aliases.are_broken_by(whole)
        return x, unknown

    def _learn_matrix(self, values: dict[str, Any]) -> tuple[Floats, dict[str, Sequence[str]]]:
        """The model matrix, and the names of its columns by term.

        Terms that are each one column of numbers need no encoding, which takes longer than a small fit.
        """
        self._spec: Any = None
        terms = sorted(self.formula.terms, key=lambda term: term.degree)
        are_numbers = all(type(each) is np.ndarray and each.ndim == 1 for each in values.values())
        if are_numbers and all(len(term.factors) == 1 for term in terms):
            written = {str(term): [term.factors[0].expr if term.degree else "Intercept"] for term in terms}
            return self._matrix(values, len(self.rows)), dict(written)
        looked_up = formulaic.SimpleFormula([Term(map(_looked_up, term.factors)) for term in terms])
        x, self._spec = _encoded(formulaic.ModelSpec(looked_up), values, len(self.rows))
        return x, {str(each.term): each.columns for each in self._spec.structure}

    def _matrix(self, values: dict[str, Any], rows: int) -> Floats:
        if self._spec is not None:
            return _encoded(self._spec, values, rows)[0]
        columns = [values[term.factors[0].expr] for term in self.formula.terms if term.degree]
        return np.array([np.ones(rows)] * self.formula.has_intercept + columns).T

    def _evaluated(self, exprs: list[str], frame: pd.DataFrame) -> tuple[dict[str, Any], dict[str, Flags]]:
        """The factors' values in every row, and for each reason the rows that it makes unusable."""
        values = {e: normalised(e, self.formula.evaluate(e, frame, self._state), len(frame)) for e in exprs}
        variables = dict.fromkeys(name for expr in exprs for name in self.formula.variables[expr])
        reasons = {}
        for name in variables:
            is_at_hand = type(values.get(name)) is np.ndarray and self.formula.is_lookup(name)
            reasons[f"{name} is missing"] = pd.isna(values[name] if is_at_hand else frame[name].array)
        for expr, each in values.items():
            if is_factor(each):
                reasons.setdefault(f"{expr} is missing", each.isna().to_numpy())
            else:
                reasons[f"{expr} is not finite"] = ~np.isfinite(each).all(axis=tuple(range(1, each.ndim)))
        return values, reasons

    def _with_levels_in_use(self, expr: str, values: Any, rows: Any) -> Any:
        if not is_factor(values := taken(values, rows)):
            return values
        counts, levels = (
            np.bincount(values.cat.codes, minlength=len(values.cat.categories)),
            values.cat.categories,
        )
        self.dropped |= {f"{expr}[{level}]": "a level with no rows" for level in levels[counts == 0]}
        if (in_use := np.count_nonzero(counts)) == 1 and self.formula.has_intercept:
            self.dropped[expr] = "a factor with one level"
        if in_use * len(values) > LIMITS["cells"] or in_use == len(values) > 1:
            raise robfw.InputError(
                f"the factor {expr} has {in_use:,} levels, too many for its {len(values):,} rows"
            )
        return values if counts.all() else like(values, values.cat.remove_categories(levels[counts == 0]))

    def _with_known_levels(self, expr: str, values: Any) -> Any:
        levels = self._spec and self._spec.encoder_state.get(expr, (None, {}))[1].get("categories")
        if levels is None:
            if is_factor(values):
                raise robfw.InputError(f"{expr} held numbers in the fitted rows, and here it does not")
            return values
        column = pd.Series(np.asarray(values))
        if len(unseen := column[~column.isin(levels)]):
            hint = robfw.suggest(str(level := unseen.tolist()[0]), map(str, levels))
            raise robfw.InputError(f"{expr} has the level {level!r}, which no fitted row has. {hint}")
        return like(values, column.astype(pd.CategoricalDtype(levels)))

    def _kinds(self, x: Floats, names: list[str], values: dict[str, Any]) -> dict[str, str]:
        """A term's columns are a factor's dummies if they are 0 or 1, and never two of them 1."""
        places, kinds = {name: d for d, name in enumerate(names)}, dict[str, str]()
        for term in self.formula.terms:
            if any(is_factor(values.get(each.expr)) for each in term.factors):
                own = x[:, [places[name] for name in self.columns[str(term)]]]
                if ((own == 0) | (own == 1)).all() and (ones := own.sum(axis=1)).max() == 1:
                    kind = f"{'level' if ones.all() else 'dummy'} of {term}"
                    kinds |= dict.fromkeys(self.columns[str(term)], kind)
        return kinds


def _renumbered(table: pd.DataFrame) -> pd.DataFrame:
    """pandas aligns by labels, which may repeat."""
    names, numbers = table.columns.tolist(), pd.RangeIndex(len(table))
    if (
        isinstance(table.index, pd.RangeIndex)
        and table.index.equals(numbers)
        and set(map(type, names)) == {str}
    ):
        return table
    frame = table.copy(deep=False)
    frame.index, frame.columns = numbers, pd.Index(list(map(str, names)))
    return frame


def _not_a_response(expr: str, values: Any) -> str:
    if not is_factor(values):
        return f"the response {expr} has several columns, and must have one"
    example = next(iter(values.dropna().tolist()), "yes")
    return (
        f"the response {expr} is text or a factor, with values such as {example!r}, and must be numbers. "
        f"For the chance of one value, write I({expr} == {example!r})."
    )


def _looked_up(factor: Factor) -> Factor:
    return factor if factor.eval_method.value == "literal" else Factor(factor.expr, eval_method="lookup")


def _encoded(spec: Any, values: dict[str, Any], rows: int) -> tuple[Floats, Any]:
    """The model matrix, and the specification with the levels and columns that it has learnt."""
    materializer = PandasMaterializer(pd.DataFrame(index=pd.RangeIndex(rows)), values)
    try:
        with warnings.catch_warnings(action="error", category=DataMismatchWarning):
            matrix: Any = materializer.get_model_matrix(spec, output="numpy", na_action="ignore")
    except (ValueError, KeyError, DataMismatchWarning) as error:
        raise robfw.InputError(
            f"a factor does not suit its levels or contrasts: {str(error).split('. ')[0]}"
        ) from None
    vars(materializer).clear()  # it is in a cycle, so its copy of every column would outlast the fit
    return np.asarray(matrix, dtype=float), matrix.model_spec


def _as_weights(column: "pd.Series[Any]", labels: "pd.Index[Any]") -> Floats:
    try:
        weights: Floats = column.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise robfw.InputError(f"the weights {column.name!r} are not numbers") from None
    if (is_wrong := (weights < 0) | np.isinf(weights)).any():
        row = int(is_wrong.argmax())
        raise robfw.InputError(
            f"the weight {column.name!r} is {weights[row]:g} in {labels.name or 'row'} {labels[row]}. "
            "Weights must be finite, and not negative."
        )
    return weights


def _usable(reasons: dict[str, Flags], count: int) -> tuple[robfw.Ints, dict[str, robfw.Ints]]:
    usable, left_out = np.ones(count, dtype=bool), {}
    for reason, applies in reasons.items():
        if len(rows := np.flatnonzero(applies & usable)):
            usable[rows], left_out[reason] = False, rows
    return np.flatnonzero(usable), left_out
