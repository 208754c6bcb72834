"""`robfw new`."""

import keyword
import re
import string
import sys
import tomllib
from enum import StrEnum
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from robfw.plugin.errors import InputError

new = typer.Typer(no_args_is_help=True, help="Write a working starting point.")


class Kind(StrEnum):
    estimator = "estimator"
    data = "data"
    contamination = "contamination"
    measure = "measure"
    problem = "problem"


class Problem(StrEnum):
    clustering = "clustering"
    location = "location"
    regression = "regression"
    binary_regression = "binary_regression"
    subspace = "subspace"


class Dataset(StrEnum):
    banknotes = "banknotes"
    state_crime = "state_crime"


_CREDITS = {
    Dataset.banknotes: "Flury and Riedwyl (1988), Multivariate Statistics: A Practical Approach",
    Dataset.state_crime: "the U.S. Census Bureau",
}

# For an estimator's study: the data, a contamination that suits them, and the classical estimator
_STUDIES = {
    Problem.clustering: ('"normal"\nmeans = [[0, 0], [5, 0]]', '"outliers"\ndistance = 30', "kmeans"),
    Problem.location: ('"normal"\nmeans = [[0, 0]]', '"outliers"\ndistance = 30', "mean"),
    Problem.regression: ('"linear_model"', '"vertical_outliers"\nshift = 20', "least_squares"),
    Problem.binary_regression: ('"logistic_model"', '"flipped_labels"', "logistic"),
    Problem.subspace: ('"spiked_model"', '"orthogonal_outliers"', "pca"),
}


@new.command()
def experiment(name: Annotated[Path, typer.Argument(help="It is written to NAME.toml.")]) -> None:
    """Write an experiment file."""
    path = _with_suffix(name, ".toml")
    _write(path, _template("experiment.toml").substitute(file=path.name))
    print(f"Wrote {path}. Next: robfw run {path}", file=sys.stderr)


@new.command()
def plugin(
    name: Annotated[Path, typer.Argument(help="It is written to NAME.py, and names the plugin.")],
    kind: Annotated[Kind, typer.Option(help="The kind of plugin.")] = Kind.estimator,
    problem: Annotated[
        Problem | None, typer.Option(help="What an estimator estimates; by default, a clustering.")
    ] = None,
) -> None:
    """Write a plugin file, and NAME_study.toml, an experiment that uses it."""
    from robfw.registry.registry import Registry

    path = _with_suffix(name, ".py")
    word = path.stem.replace("-", "_")
    if not re.fullmatch(r"[A-Za-z]\w*", word, re.ASCII):
        raise InputError(f"{path.stem!r} cannot name a plugin. Use a letter, and then letters, digits and _.")
    if find_spec(word) and not path.with_stem(word).exists():
        raise InputError(f"{word}.py would hide Python's module of that name. Choose another.")
    if problem and kind != Kind.estimator:
        raise InputError(f"--problem is for an estimator, and not for the kind {kind}")
    path, study, problem = (
        path.with_stem(word),
        path.with_name(f"{word}_study.toml"),
        problem or Problem.clustering,
    )
    text = _study(word, kind, problem)
    if sum(table["use"] == word for table in tomllib.loads(text).get(kind, ())) > 1:
        raise InputError(f"the study to be written uses the built-in {kind} {word!r}. Choose another name.")
    _require_free(study)
    class_name = "".join(part.capitalize() for part in word.split("_"))
    class_name += "Plugin" * keyword.iskeyword(class_name)
    code = _template(f"{problem if kind == Kind.estimator else kind}.py.txt")
    _write(path, code.substitute(name=word, class_name=class_name))
    _write(study, text)
    print(f"Wrote {path} and {study}. Next: robfw check {path}, and robfw run {study}", file=sys.stderr)
    if any((cls.plugin_kind, cls.name) == (kind, word) for cls, _ in Registry().listing()):
        print(f"Where {path.name} is in plugins, it hides the installed {kind} {word}.", file=sys.stderr)


@new.command()
def dataset(name: Annotated[Dataset, typer.Argument(help="It is written to NAME.csv.")]) -> None:
    """Write a real data set to try an audit on."""
    path = Path(f"{name}.csv")
    _write(path, _template(path.name).template)
    print(f"Wrote {path}. The data are from {_CREDITS[name]}.", file=sys.stderr)


def _study(word: str, kind: Kind, problem: Problem) -> str:
    if kind not in (Kind.estimator, Kind.problem):
        text = _template("experiment.toml").substitute(file=f"{word}_study.toml")
        text = text.replace("\n\n[[data]]", f'\nplugins = ["{word}.py"]\n\n[[data]]', 1)
        return f'{text}\n[[{kind}]]\nuse = "{word}"\n'
    (data, scheme, classical), own = _STUDIES[problem], word
    if kind == Kind.problem:
        data, classical, own = f'"{word}_data"', f"{word}_pearson", f"{word}_quadrant"
        scheme = '"point_mass"\nat = [10, -10]'
    link = '\nlink.k = "data.k"' * (classical == "kmeans")
    return _template("estimator.toml").substitute(
        name=word, data=data, scheme=scheme, classical=classical, own=own, link=link
    )


def _with_suffix(name: Path, suffix: str) -> Path:
    if not name.name or name.name == "..":
        raise InputError(f"{str(name)!r} is not a name for a file")
    return name.with_name(name.name.removesuffix(suffix) + suffix)


def _template(name: str) -> string.Template:
    return string.Template(files("robfw.cli").joinpath(f"templates/{name}").read_text("utf-8"))


def _require_free(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists already. Move it, or choose another name.")


def _write(path: Path, text: str) -> None:
    _require_free(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
