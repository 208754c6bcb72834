"""Real data sets on which the searches are judged: rounded, skewed and correlated, in 2 to 13 columns.

The searches were tuned on TUNING. HELD_OUT played no part in that. Each R set's help page has its source.
"""

import functools
import io
import subprocess

import numpy as np

from labelled_sets import R_PACKAGES
from peers import HERE, rscript
from robfw import Floats

# The package, the set, and R's index of its columns.
TUNING = {
    "banknotes": ("mclust", "banknote", "-1"),
    "wine": ("sklearn", "wine", ""),
    "iris": ("sklearn", "iris", ""),
    "crabs": ("MASS", "crabs", "4:8"),
    "athletes": ("sn", "ais", "3:13"),
    "glucose": ("mclust", "diabetes", "-1"),
    "geyser": ("datasets", "faithful", "1:2"),
    "earthquakes": ("datasets", "quakes", "1:5"),
    "arrests": ("datasets", "USArrests", "1:4"),
    "glass": ("MASS", "fgl", "1:7"),
}
HELD_OUT = {
    "thyroid": ("mclust", "thyroid", "-1"),
    "penguins": ("palmerpenguins", "penguins", "3:6"),
    "olive oils": ("dslabs", "olive", "3:10"),
    "haemophilia": ("rrcov", "hemophilia", "1:2"),
    "Pima": ("MASS", "Pima.tr", "1:7"),
    "milk": ("robustbase", "milk", "1:8"),
    "air quality": ("datasets", "airquality", "1:4"),
    "fish": ("rrcov", "fish", "1:6"),
    "diabetes": ("sklearn", "diabetes", ""),
    "Swiss provinces": ("datasets", "swiss", "1:6"),
}


@functools.cache
def raw(name: str) -> Floats:
    """The set's complete rows, in its own units."""
    package, data, columns = (TUNING | HELD_OUT)[name]
    if package == "sklearn":
        from sklearn import datasets

        return np.asarray(getattr(datasets, f"load_{data}")().data)
    program, saved = rscript("sets", *R_PACKAGES), HERE / ".sets" / f"{data}.npy"
    if not saved.exists():
        code = (
            f'data({data}, package = "{package}"); '
            f"write.table(na.omit(as.data.frame({data})[, {columns}]), row.names = FALSE, col.names = FALSE)"
        )
        table = np.loadtxt(io.StringIO(subprocess.check_output([program, "-e", code], text=True)))
        saved.parent.mkdir(exist_ok=True)
        np.save(saved, table)
    return np.asarray(np.load(saved))


def standardised(name: str) -> Floats:
    x = raw(name)
    return np.asarray((x - x.mean(axis=0)) / x.std(axis=0))
