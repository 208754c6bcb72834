"""Running R for the tests marked `r`."""

import subprocess

import numpy as np

import robfw
from robfw_builtin.estimators.adapters.r.process import find_rscript

# One script serves many tests, since each script starts an R of its own.
ANY_CODE = "fit <- function(x, code, ...) eval(parse(text = code))\n"


def evaluating(script):
    """A function that fits rows with a line of R, in which they are `x`."""

    def fit(code, x=(1.0, 2.0, 3.0), seed=0, **params):
        return robfw.estimator("r", script=script, params={"code": code} | params).fit(x, seed)

    return fit


def directly(code, folder, **matrices):
    """The numbers that this code gives in a plain Rscript, with no part of the bridge."""
    lines = []
    for name, rows in matrices.items():
        (folder / name).write_bytes(rows.tobytes("F"))
        lines.append(f'{name} <- matrix(readBin("{name}", "double", {rows.size}), {len(rows)})')
    (folder / "direct.R").write_text("\n".join([*lines, f'writeBin(as.double({{{code}}}), "numbers")']))
    subprocess.run([find_rscript(), "direct.R"], cwd=folder, check=True)
    return np.fromfile(folder / "numbers")
