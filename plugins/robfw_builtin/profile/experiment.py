"""A profile's experiment: a model, the estimator with its rivals, and five measures."""

import contextlib
import itertools
import os
import re
import tracemalloc
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import robfw
from robfw_builtin.profile.subject import CLUSTERS, Subject

NAME = "profile"
SPREADS = ["scale", "scatters"]

_ROWS = 100  # of the sample that is broken
_LARGE_ROWS, _QUADRATIC_ROWS = 8192, 2048  # of the refits: usually, and if a fit holds all pairs of rows
_TRIED_ROWS = 1000  # on which a fit's memory is measured. At two bytes for each pair, it is quadratic.
_HEAD = """\
# Edit this file, and then in its folder: robfw profile profile.toml. robfw run and robfw report take it too.
# The first estimator is the one profiled. A greater budget, effort or max_rows gives surer numbers.
"""
_GIVEN_IN_PYTHON = (
    "# It was given in Python. Unless it is installed, put it in a file, and name that below.\n"
)

Table = dict[str, Any]


class _Model(NamedTuple):
    data: Table
    rivals: list[Table]  # the first is the baseline of efficiency


def _model(problem: str, columns: int | None, *, spread: bool) -> _Model | None:
    def uses(*names: str, **settings: Any) -> list[Table]:
        return [{"use": name} | settings for name in names]

    p = columns or 2
    match problem:
        case "location":
            others = (
                ["mcd" if p > 1 else "median"] if spread else ["median", "trimmed_mean", "m_location", "mcd"]
            )
            return _Model({"use": "normal", "means": [[0] * p]}, uses("mean", *others))
        case "regression":
            rivals = uses("least_squares", "m_regression", "lts", "mm_regression")
            return _Model({"use": "linear_model", "slopes": [1] * (p - 1)}, rivals)
        case "binary_regression":
            return _Model({"use": "logistic_model", "slopes": [1] * (p - 1)}, uses("logistic"))
        case "subspace":
            return _Model({"use": "spiked_model", "columns": columns or 3}, uses("pca"))
        case "clustering":
            rivals = uses("kmeans", k=CLUSTERS) + uses("trimmed_kmeans", "tclust", k=CLUSTERS, alpha=0.1)
            return _Model({"use": "normal", "means": [[side] + [0] * (p - 1) for side in (-3, 3)]}, rivals)
    return None


def prepare_folder(
    subject: Subject, columns: int | None, data: str | None, output: Path | None
) -> tuple[Path, Path | Table]:
    """Write the experiment file. Returns its folder, and what to run. No other file is ever replaced."""
    stem = re.sub(r"\W+", "_", subject.label) + "_profile"
    numbered = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    tables = _tables(subject, columns, data)
    own_class = tables["estimator"][0]["use"]
    for folder in [output] if output else map(Path, numbered):
        file, text = folder / f"{NAME}.toml", _text(subject, tables, folder)
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        try:
            with contextlib.suppress(FileExistsError), file.open("x", encoding="utf-8") as opened:
                opened.write(text)
            if file.read_text("utf-8", errors="replace") == text:
                return folder, file if isinstance(own_class, str) else tables
        except OSError as error:
            raise robfw.InputError(f"cannot write {file}: {error.strerror}") from None
    raise robfw.InputError(f"{file} holds another experiment. Choose another output, or profile that file.")


def _text(subject: Subject, tables: Table, folder: Path) -> str:
    def relative(path: str | Path) -> str:
        return Path(os.path.relpath(Path(path).expanduser().resolve(), folder.resolve())).as_posix()

    own, *rivals = tables["estimator"]
    files = {key: each for key, each in subject.estimator if isinstance(each, robfw.File) and each.content}
    moved = {key: each for key, each in own.items() if each is not None}
    moved |= {key: relative(file.path) for key, file in files.items()}
    plugins = {"plugins": [relative(subject.plugin_file)]} if subject.plugin_file else {}
    text = robfw.as_toml(plugins | tables | {"estimator": [moved | {"use": subject.estimator.name}, *rivals]})
    return _HEAD + _GIVEN_IN_PYTHON * (not isinstance(own["use"], str)) + text


def _tables(subject: Subject, columns: int | None, data: str | None) -> Table:
    problem, estimator = subject.problem, subject.estimator
    spread = False
    if problem.name == "location":
        spread, columns = _spread_and_columns(estimator, problem, columns)
    model = _model(problem.name, columns, spread=spread)
    sources = {cls.name: cls for cls in subject.offered if issubclass(cls, robfw.DataSource)}
    if model and not data:
        source = model.data | {"n": _ROWS}
    elif name := data or next(iter(sources), None):
        source = {"use": name} | (sources[name].examples()[0] if name in sources else {})
    else:
        raise robfw.InputError(
            f"the problem {problem.name} has no usual model. Name a data source with --data."
        )
    fellows = [
        cls
        for cls in subject.offered
        if issubclass(cls, robfw.Estimator) and cls.problem == estimator.problem
    ]
    rivals = (model.rivals if model else []) + [{"use": cls.name} | cls.examples()[0] for cls in fellows]
    # A plugin of the user's hides the built-in of its name.
    own = subject.table | {"use": estimator.name}
    rivals = [
        each for each in rivals if each != own and (each["use"] != estimator.name or not subject.plugin_file)
    ]
    label = subject.label + "_profiled" * any(each["use"] == subject.label for each in rivals)
    baseline = (
        model.rivals[0]
        if model and model.rivals[0] in rivals
        else rivals[0]
        if rivals and not model
        else {"use": label}
    )

    of = {"parameters": SPREADS} if spread else {}
    criterion = {"criterion": "scale"} if spread else {}
    refits = {
        "refits": True,
        "tolerance": 0.02,
        "max_rows": _QUADRATIC_ROWS if model and _is_quadratic(estimator, model.data) else _LARGE_ROWS,
    }
    return {
        "name": NAME,
        "baseline": baseline["use"],
        "data": [source],
        "contamination": [{"use": "none"}, {"use": "outliers", "label": "replaced", "mode": "replace"}],
        "estimator": [subject.table | {"label": label}, *rivals],
        "measure": [
            {"use": "breakdown_bound"} | criterion,
            {"use": "worst_case_breakdown", "budget": 100} | criterion,
            {"use": "asymptotic_variance"} | refits,
            {"use": "influence", "points": 101} | refits | of,
            {
                "use": "max_bias",
                "vary": {"fraction": [0.05, 0.1, 0.2, 0.3]},
                "points": 1,
                "tolerance": 0.1,
                "max_rows": 4000,
            }
            | of,
        ],
        "exclude": [
            {"contamination": "none", "measure": ["breakdown_bound", "worst_case_breakdown"]},
            {"contamination": "replaced", "measure": ["asymptotic_variance", "influence", "max_bias"]},
        ],
    }


def _spread_and_columns(
    estimator: robfw.Estimator, problem: robfw.Problem, columns: int | None
) -> tuple[bool, int]:
    """Whether it gives no centre, and the columns to use. In one, a function's scatter looks like one."""
    centred = {}
    for p in [columns] if columns else [1, 2]:
        with contextlib.suppress(Exception):  # the run will say why
            centred[p] = (fit := estimator.fit(problem.example_sample(p).x)).centers is not None
            if fit.scatters is not None and not centred[p] and p > 1:
                return True, p
    p = min(centred, default=columns or 1)
    return not centred.get(p, True), p


def _is_quadratic(estimator: robfw.Estimator, data: Table) -> bool:
    """By its memory and not by the clock, so that a profile is the same on any machine."""
    settings = {key: each for key, each in data.items() if key != "use"}
    x = robfw.data_source(data["use"], n=_TRIED_ROWS, **settings).draw(np.random.default_rng(0)).x
    try:
        estimator.fit(x)  # what it imports or compiles must not count
        tracemalloc.start()
        estimator.fit(x)
        return tracemalloc.get_traced_memory()[1] > 2 * _TRIED_ROWS**2
    except Exception as error:
        raise robfw.InputError(
            f"the estimator fails on the model {data['use']}: {type(error).__name__}: {error}"
        ) from error
    finally:
        tracemalloc.stop()
