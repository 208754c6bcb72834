"""Data from a table in a file."""

import functools
import unicodedata
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

import robfw
from robfw import Floats, Ints
from robfw_builtin.data import extract
from robfw_builtin.data.cells import class_labels, factor_codes, is_missing
from robfw_builtin.data.errors import FileError, Remedy
from robfw_builtin.data.ids import Id, find_ids
from robfw_builtin.data.rows import gaps_among, kept_rows, row_weights
from robfw_builtin.data.scaling import Scale, divisors
from robfw_builtin.data.sheet import OTHER_COLUMNS, Sheet
from robfw_builtin.settings import Rows

_ROLES = ("labels", "weights", "cluster")  # the settings that name a column which describes the rows


@dataclass(frozen=True)
class Table:
    """A file's values and classes, with the way back to the file."""

    x: Floats
    labels: Ints | None
    sheet: Sheet
    columns: list[int]  # the sheet's, one for each of x's
    rows: Ints  # likewise
    decimal: str
    units: Floats  # what each column was divided by
    kinds: dict[int, str]  # those that were given, by the sheet's column
    levels: dict[int, list[str]]  # of each factor, by its column in x, which holds their numbers
    weights: Floats | None
    groups: Ints | None


class Csv(robfw.DataSource):
    """The rows of a text table, a workbook, or a Stata or Parquet file, or resamples of them."""

    name = "csv"
    files_are_data = True

    path: robfw.File = Field(description="the file, relative to the experiment file")
    sheet: str | None = Field(
        default=None, description="a workbook's sheet, by name; if unset, the only visible one with numbers"
    )
    columns: tuple[str, ...] | None = Field(
        default=None,
        description="the columns to use, by name; if unset, all but `labels`, `weights`, `cluster`, row "
        "names and ids",
    )
    formula: Annotated[str | None, robfw.Code()] = Field(
        default=None,
        description='such as "np.log(wage) ~ age + C(region)", in place of `columns` and `response`',
    )
    kinds: dict[str, str] | None = Field(
        default=None,
        description='by name, as in {race = "factor", visits = "count"}; any other column is "real", or '
        '"binary" if it has just 0 and 1',
    )
    response: str | None = Field(
        default=None,
        description="the column that a regression explains, which it must have; it goes last, whether or "
        "not `columns` lists it",
    )
    labels: str | None = Field(
        default=None,
        description="a column of true classes, which are numbered in sorted order; -1 marks an outlier, "
        "and the classes' means are the true centres",
    )
    weights: str | None = Field(default=None, description="a column of positive weights for the rows")
    cluster: str | None = Field(
        default=None, description="a column that puts the rows in groups, such as the visits of one patient"
    )
    scale: Scale = Field(
        default="none",
        description='what each column is divided by, the response too: "none"; its "sd" or its "mad" '
        "(times 1.4826) in the whole clean file; or its number in a list such as [0.3, 12]",
    )
    n: Rows | None = Field(
        default=None,
        description="make each replicate a resample of so many rows, with replacement; if unset, the file"
        " as it is",
    )
    missing: Literal["refuse", "drop", "keep"] = Field(
        default="refuse",
        description='"refuse" a file with an empty cell, NA, NaN or the like, "drop" such rows, or "keep" '
        "the gaps for estimators that accept them",
    )
    encoding: str | None = Field(
        default=None, description='of a text file, such as "cp1250"; if unset, UTF-8, UTF-16 or Windows-1252'
    )
    separator: str | None = Field(
        default=None,
        min_length=1,
        max_length=1,
        description='between the fields of a text file, where " " is any spaces and tabs; found if unset',
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="the decimal mark; found if unset")
    header: bool | None = Field(
        default=None,
        description="whether the first row has names, found from the file if unset; without names the "
        'columns are "1", "2", ...',
    )

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [
            {"path": robfw.File("example.csv", b"x,y,kind\n0,1,a\n1,0,a\n9,8,b\n"), "labels": "kind", "n": 9}
        ]

    @field_validator("columns")
    @classmethod
    def _distinct(cls, columns: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if columns is not None and (not columns or len(set(columns)) < len(columns)):
            raise ValueError("should name one column or more, each once")
        return columns

    @field_validator("kinds")
    @classmethod
    def _known(cls, kinds: dict[str, str] | None) -> dict[str, str] | None:
        for kind in (kinds or {}).values():
            if kind not in ("real", "binary", "count", "factor") and " of " not in kind:
                raise ValueError(
                    f'{kind!r} should be "real", "binary", "count", "factor" or "dummy of FACTOR"'
                )
        return kinds

    @model_validator(mode="after")
    def _check_file(self) -> Self:
        if self.n is not None and self.cluster is not None:
            raise ValueError("n resamples single rows, which would break up the groups of cluster. Keep one.")
        clashing = [key for key in ("columns", "response", "labels") if getattr(self, key) is not None]
        clashing += ["scale"] * (self.scale != "none") + ['missing = "keep"'] * (self.missing == "keep")
        if self.formula is not None and clashing:
            raise ValueError(
                f"a formula makes its own columns from complete rows, so leave out {clashing[0]}"
            )
        _data(self)
        return self

    def __hash__(self) -> int:
        return hash((self.path, self.columns, self.formula, self.sheet))  # pydantic's own cannot hash `kinds`

    @property
    def k(self) -> int | None:
        centers = _data(self).sample.centers
        return None if centers is None else len(centers)

    @property
    def intercept(self) -> bool | None:
        """Whether the formula has one, if there is a formula."""
        if self.formula is None:
            return None
        from robfw_builtin.data.formulas import Formula

        return Formula(self.formula, ["any column"]).has_intercept

    def sample_shape(self) -> tuple[int, int]:
        rows, columns = _data(self).sample.x.shape
        return self.n or rows, columns

    def has_labels(self) -> bool:
        return self.labels is not None

    def has_response(self) -> bool:
        return self.response is not None or self.formula is not None

    def axes(self) -> list[tuple[str, float]]:
        return list(_data(self).axes)

    def stored_files(self) -> dict[str, bytes]:
        return {"path": extract.pack(_data(self))}

    def offered(self) -> dict[str, object]:
        return super().offered() | {"n": self.sample_shape()[0]}

    def draw(self, rng: np.random.Generator) -> robfw.Sample:
        whole = _data(self).sample
        if self.n is None:
            return whole
        rows = rng.integers(len(whole.x), size=self.n)
        labels = None if whole.labels is None else whole.labels[rows]
        return robfw.Sample(
            x=whole.x[rows],
            labels=labels,
            centers=whole.centers,
            columns=whole.columns,
            row_weights=None if whole.row_weights is None else whole.row_weights[rows],
            missing="missing" in whole.features,
        )


@functools.lru_cache(maxsize=16)
def _data(source: Csv) -> extract.Extract:
    if extract.is_packed(source.path.content):
        return extract.unpack(source.path.content)
    return _extract(source) if source.formula is None else _extract_terms(source, source.formula)


def _extract_terms(source: Csv, text: str) -> extract.Extract:
    from robfw_builtin.data.formats import read_sheet
    from robfw_builtin.data.formulas import Formula, Terms, read_variables

    try:
        sheet, kinds = read_sheet(source.path.content, dict(source)), source.kinds or {}
        formula = Formula(text, sheet.names, (source.weights, source.cluster))
        table, _ = read_variables(sheet, formula, source.decimal, kinds, source.weights, [source.cluster])
        terms = Terms(formula, table, source.weights, source.cluster, kinds)
        for why, rows in terms.left_out.items() if source.missing == "refuse" else ():
            remedy = Remedy("Set {} to leave out such rows.", "missing", "drop")
            raise FileError(f"{sheet.row_word} {sheet.lines[rows[0]]}: {why}.", remedy)
    except (FileError, robfw.InputError) as error:
        raise (error if isinstance(error, FileError) else FileError(str(error))).about(source.path) from None
    return extract.Extract(terms.sample, [(name, 1.0) for name in terms.sample.columns.names or ()])


def _extract(source: Csv) -> extract.Extract:
    """A `Sample` makes the dummies, and tells the kinds that were not given."""
    import pandas as pd

    table = read_table(source)
    names = [table.sheet.names[column] for column in table.columns]
    kinds = {table.sheet.names[each]: kind for each, kind in table.kinds.items() if kind != "factor"}
    frame, widths = pd.DataFrame(table.x, copy=False), np.ones(len(names), dtype=int)
    for place, levels in table.levels.items():
        if source.response is None or place < len(names) - 1:
            codes = np.nan_to_num(table.x[:, place], nan=-1).astype(int)
            frame[place], widths[place] = pd.Categorical.from_codes(codes, pd.Index(levels)), len(levels) - 1
        elif len(levels) == 2:
            names[place] = f"{names[place]}[{levels[1]}]"
            kinds[names[place]] = "binary"
        else:
            problem = f"the response {names[place]!r} is a factor with {len(levels)} levels, and may have two"
            raise FileError(problem).about(source.path)
    frame.columns, units = names, np.repeat(table.units, widths).tolist()
    more: dict[str, Any] = {"labels": table.labels, "row_weights": table.weights, "groups": table.groups}
    x = None if table.levels else table.x
    del table  # to make room for the sample's copy of x
    try:
        x = robfw.Sample(x=frame, missing=True).x if x is None else x
        more |= {"centers": extract.class_means(x, more["labels"]), "missing": True}
        sample = robfw.Sample(x=frame, columns=kinds, **more)
    except robfw.InputError as error:
        raise FileError(str(error)).about(source.path) from None
    if source.response is not None and names[-1] not in kinds and (found := sample.columns).factor_of(-1):
        # It only looked like a dummy. It was named as the response, so that is no mistake.
        apart = tuple("binary" if kind == found.kinds[-1] else kind for kind in found.kinds)
        sample = robfw.Sample(x=x, columns=replace(found, kinds=apart), **more)
    return extract.Extract(sample, list(zip(sample.columns.names or (), units, strict=True)))


def read_table(source: Csv) -> Table:
    from robfw_builtin.data.formats import read_sheet  # which loads pandas

    try:
        return _table(read_sheet(source.path.content, dict(source)), source)
    except FileError as error:
        raise error.about(source.path) from None


def _table(sheet: Sheet, source: Csv) -> Table:
    roles = {role: _find(sheet, name) for role in _ROLES if (name := getattr(source, role)) is not None}
    kinds = {_find(sheet, name): kind for name, kind in (source.kinds or {}).items()}
    factors = [column for column, kind in kinds.items() if kind == "factor"]
    columns, x, mark = _columns_in_use(sheet, source, roles, factors)
    if unused := [column for column in kinds if column not in columns]:
        raise FileError(f"kinds names {sheet.names[unused[0]]!r}, which is not among the columns in use")
    numeric = [column for column in columns if column not in factors]
    sheet.check(x, numeric, mark)

    classes = [*factors, *(roles[role] for role in ("labels", "cluster") if role in roles)]
    texts = dict(zip(classes, sheet.text(classes), strict=True))
    gaps = dict(zip(numeric, np.isnan(x).T, strict=True))
    gaps |= {column: gaps_among(sheet, column, cells) for column, cells in texts.items()}
    weights = row_weights(sheet, roles["weights"], source.decimal) if "weights" in roles else None
    gaps |= {} if weights is None else {roles["weights"]: np.isnan(weights)}
    if source.missing == "keep":
        gaps = {column: each for column, each in gaps.items() if column not in columns}
    rows = kept_rows(sheet, gaps, drop=source.missing == "drop")
    if len(rows) < len(x):
        x, texts = x[rows], {column: [cells[row] for row in rows.tolist()] for column, cells in texts.items()}

    levels = {}
    for place in sorted(map(columns.index, factors)):
        codes, levels[place] = factor_codes(texts[columns[place]])
        x = np.insert(x, place, np.where(codes < 0, np.nan, codes), axis=1)
    names, is_fixed = (
        [sheet.names[each] for each in columns],
        [kinds.get(e, "real") != "real" for e in columns],
    )
    x /= (units := divisors(x, source.scale, names, np.array(is_fixed)))
    return Table(
        x,
        class_labels(texts[roles["labels"]]) if "labels" in roles else None,
        sheet,
        columns,
        rows,
        mark,
        units,
        kinds,
        levels,
        None if weights is None else weights[rows],
        factor_codes(texts[roles["cluster"]])[0] if "cluster" in roles else None,
    )


def _columns_in_use(
    sheet: Sheet, source: Csv, roles: dict[str, int], factors: list[int]
) -> tuple[list[int], Floats, str]:
    """With the numbers of all but the factors, and their decimal mark.

    A source cannot report a guess, so a likely id is an error.
    """
    response = [] if source.response is None else [_find(sheet, source.response)]
    named = [_find(sheet, name) for name in source.columns or ()]
    for role, column in roles.items():
        # A regression may well have a cluster's dummies, or the weights, among its carriers.
        if column in response or (role == "labels" and column in named):
            other = "response" if column in response else "columns"
            raise FileError(f"{getattr(source, role)!r} is in both {other} and {role}")
    others = [each for each in range(len(sheet.names)) if each not in roles.values()]
    wanted = [each for each in named or others if each not in response] + response
    numeric = [each for each in wanted if each not in factors]
    if named:
        return wanted, *sheet.numbers(numeric, source.decimal)

    read = [each for each in numeric if each in response or not sheet.is_text(each)]
    x, mark = sheet.numbers(read, source.decimal)
    numbers = dict(zip(read, x.T, strict=True))
    ids = {
        key: each for key, each in find_ids(sheet, others, numbers).items() if key not in response + factors
    }
    for column in numeric:
        if not sheet.names[column] and column not in ids:
            raise FileError(f"column {column + 1} has values and no name. Name it.", OTHER_COLUMNS)
        if ids.get(column) is Id.LIKELY:
            advice = Remedy("List the ones to use in {}.", "columns")
            raise FileError(f"the column {sheet.names[column]!r} looks like an id.", advice)
        if column not in ids and column not in numbers:
            raise sheet.fault(list(map(is_missing, sheet.samples[column])).index(False), column, mark)
    if not (used := [each for each in wanted if each not in ids]):
        raise FileError("there is no column to use")
    kept = [place for place, each in enumerate(read) if each not in ids]
    return used, x if len(kept) == len(read) else x.take(kept, axis=1), mark


def _find(sheet: Sheet, name: str) -> int:
    """The column with this name, or failing that with this name in another case or without a header's #."""

    def folded(text: str) -> str:
        return unicodedata.normalize("NFC", text).lstrip("# ").strip().casefold()

    found = [index for index, each in enumerate(sheet.names) if each == name]
    found = found or [index for index, each in enumerate(sheet.names) if folded(each) == folded(name)]
    if len(found) != 1:
        problem = "more than one column" if found else "no column"
        raise FileError(f"there is {problem} named {name!r}. The columns are {sheet.names!r:.400}.")
    return found[0]
