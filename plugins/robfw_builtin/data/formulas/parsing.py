"""A model formula: parsing it, and evaluating its factors, such as `x` and `np.log(x)`, on a table.

formulaic could evaluate them too. But it takes a gap for the first level, or for false in `x > 0`, lets
integers overflow, and cannot say which rows it left out for what reason.
"""

import ast
import copy
import functools
import keyword
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS, stateful_transform
from formulaic.utils.code import sanitize_variable_names
from formulaic.utils.layered_mapping import LayeredMapping
from formulaic.utils.stateful_transforms import stateful_eval

import robfw

_NUMBERS = ("boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float")  # in pandas' words


def _learning_from_finite(transform: Callable[..., Any]) -> Any:
    """As in R, one gap must not make a whole column's mean, and so every row, NaN."""

    def learnt(values: Any, *args: Any, _state: dict[str, Any], **kwargs: Any) -> Any:
        is_finite = np.isfinite(values := np.asarray(values, dtype=float))
        if not _state and not is_finite.all():
            transform(values[is_finite], *args, _state=_state, **kwargs)
        return transform(np.where(is_finite, values, np.nan), *args, _state=_state, **kwargs)

    return stateful_transform(learnt)


_LEARNING = ("center", "scale", "standardize", "poly")
_FUNCTIONS = TRANSFORMS | {"sqrt": np.sqrt, "factor": TRANSFORMS["C"]}
_FUNCTIONS |= {name: _learning_from_finite(TRANSFORMS[name]) for name in _LEARNING}


class Formula:
    """`columns` are the table's, and `.` stands for all but the `reserved`. `context` has further names."""

    def __init__(
        self,
        text: str,
        columns: Sequence[str],
        reserved: Sequence[object] = (),
        context: Mapping[str, Any] | None = None,
    ) -> None:
        self.text, self._columns = text, list(columns)
        if "1" in columns and re.search(
            r"`1`|[~+ ]\.($|[ +-])", text
        ):  # formulaic would drop it as a repeat of the intercept
            raise robfw.InputError("a column named 1 would pass for the intercept. Write Q('1'), and no dot.")
        try:
            parsed = _parsed(text, tuple(each for each in columns if each and each not in reserved))
        except Exception as error:  # also Python's SyntaxError, and the tokenizer's own
            cause = str(error).partition("\n")[0].rstrip(".")
            raise robfw.InputError(f"the formula {text!r} cannot be parsed: {cause}.{self._hint()}") from None
        sides = [getattr(parsed, side, None) for side in ("lhs", "rhs")]
        left, right = (list(each) if isinstance(each, formulaic.SimpleFormula) else [] for each in sides)
        if not right or len(left) != 1 or len(left[0].factors) != 1 or not left[0].degree:
            raise robfw.InputError(
                f"the formula {text!r} needs one response, then ~, and then its terms, as in 'y ~ x + z'. "
                f"Arithmetic goes inside I(), as in 'I(a - b) ~ x'.{self._hint()}"
            )
        if any(term.factors == left[0].factors for term in right):
            raise robfw.InputError(f"the formula {text!r} has its response on both sides")
        self.terms, self.response = right, left[0].factors[0].expr  # the terms are in their written order
        self.has_intercept = any(not term.degree for term in right)
        factors = (factor for term in left + right for factor in term.factors)
        self.factors = {each.expr: each for each in factors if each.eval_method.value != "literal"}
        names = {expr: _names_in(factor) for expr, factor in self.factors.items()}
        self.variables = {expr: [each for each in own if each in columns] for expr, own in names.items()}
        wanted = {name for expr in names for name in re.findall(r"\w+", expr)} - {*columns, *_FUNCTIONS}
        self._context = {name: context[name] for name in wanted if context and name in context}

    def require_columns(self) -> None:
        """Also those that are only taken out, since a misspelling in `. - id` would leave the column in."""
        for token in tokenize(self.text):
            if token.kind is token.Kind.NAME and token.token not in self._columns:
                raise self._unknown(token.token, pd.DataFrame())

    def is_lookup(self, expr: str) -> bool:
        """Whether this factor is just a column's name."""
        return bool(self.factors[expr].eval_method.value == "lookup")

    def evaluate(self, expr: str, frame: pd.DataFrame, state: dict[Any, Any]) -> Any:
        """A factor's values. A transformation such as `center` keeps what it learns in `state`."""
        is_lookup = self.is_lookup(expr)
        names = [expr] if is_lookup else self.variables[expr]
        data = {name: _plain(self.column(frame, name), is_categorised(expr)) for name in names}
        if is_lookup:
            return data[expr]
        # A caller's own variable with a value for each row is more likely a misspelt column than meant.
        context = {k: v for k, v in self._context.items() if getattr(v, "shape", ())[:1] != (len(frame),)}
        context["_learnt"] = lambda at, value: (
            state.setdefault((expr, at), value) if np.isscalar(value) else value
        )
        context["_counted"] = lambda value: 1 * value if getattr(value, "dtype", "") == "bool" else value
        namespace = LayeredMapping(LayeredMapping(data, name="data"), context, _FUNCTIONS)
        try:
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # such rows are counted
                return stateful_eval(_rewritten(expr, namespace), namespace, None, state, None)
        except NameError as error:
            if f"{error.name}(" in expr:
                raise robfw.InputError(f"the term {expr} calls {error.name}, which is no function") from None
            raise self._unknown(str(error.name), frame) from None
        except Exception as error:
            cause = "a power is written x**2" if "^" in expr else f"{type(error).__name__}: {error}"
            raise robfw.InputError(f"the term {expr} cannot be evaluated: {cause}") from None

    def column(self, frame: pd.DataFrame, name: str) -> "pd.Series[Any]":
        if name not in frame.columns:
            raise self._unknown(name, frame)
        if (found := frame[name]).ndim > 1:
            raise robfw.InputError(f"there is more than one column named {name!r}")
        return found

    def _unknown(self, name: str, frame: pd.DataFrame) -> robfw.InputError:
        known = frame.columns if name in self._columns else self._columns  # new rows may lack a column
        return robfw.InputError(
            f"there is no column named {name!r}. {robfw.suggest(name, filter(None, known))}{self._hint()}"
        )

    def _hint(self) -> str:
        bare = re.sub(r"`[^`]*`", "", self.text)
        inside = re.findall(r"\w+", " ".join(re.findall(r"\w\(([^()'\"]*)", self.text)))
        if words := [name for name in inside if keyword.iskeyword(name) and name in self._columns]:
            return f" Inside a function, write Q({words[0]!r}), since Python reserves that word."
        odd = [name for name in self._columns if name.strip() and not name.isidentifier() and name in bare]
        return f" A name such as `{max(odd, key=len)}` goes between backticks." if odd else ""


@functools.lru_cache(maxsize=64)
def _parsed(text: str, available: tuple[str, ...]) -> Any:
    """Parsing takes longer than a small fit, and a simulation repeats one formula."""
    context = {"__formulaic_variables_available__": list(available)}
    return formulaic.Formula.from_spec(text, ordering="none", context=context)


def is_categorised(expr: str) -> bool:
    return expr.startswith(("C(", "factor("))


def _names_in(factor: Factor) -> list[str]:
    """Those that may be columns. formulaic's own list leaves out any that is named like `exp` or `scale`."""
    if factor.eval_method.value == "lookup":
        return [factor.expr]
    quoted: dict[str, str] = {}
    nodes = list(ast.walk(ast.parse(sanitize_variable_names(factor.expr, {}, quoted))))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    called = [call.func for call in calls]
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    names += [getattr(arg, "value", "") for c in calls if ast.unparse(c.func) == "Q" for arg in c.args]
    return list(dict.fromkeys(quoted.get(name, name) for name in names))


def _rewritten(expr: str, namespace: LayeredMapping) -> str:
    """A call that gives one number, as `x.mean()` does, must give new rows that of the fitted ones.

    And a sum of booleans counts them, as in R, where NumPy would take it for "or".
    """
    nodes = list(ast.walk(tree := ast.parse(sanitize_variable_names(expr, namespace, {}))))
    has_loop = any(isinstance(node, ast.Lambda | ast.comprehension) for node in nodes)
    for at, node in enumerate(nodes):
        if isinstance(node, ast.Call) and not has_loop:
            node.func, node.args, node.keywords = ast.Name("_learnt"), [ast.Constant(at), copy.copy(node)], []
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub) and not has_loop:
            node.left = ast.Call(ast.Name("_counted"), [node.left], [])
    return ast.unparse(tree)


def _plain(column: "pd.Series[Any]", as_levels: bool) -> "pd.Series[Any]":
    """Numbers of any type as float64, but for whole ones that are to name levels."""
    if column.dtype.kind == "O" and column.dtype.name != "category":
        is_numeric = pd.api.types.infer_dtype(column) in _NUMBERS
    else:
        is_numeric = column.dtype.kind in "biuf" and column.dtype != bool
    if as_levels or not is_numeric or column.dtype == float:
        return column
    return pd.Series(column.to_numpy(float, na_value=np.nan), copy=False)
