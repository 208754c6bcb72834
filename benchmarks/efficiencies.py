"""Classical efficiencies at the Normal from `asymptotic_variance`, and their closed forms."""

from typing import Any

import robfw

_CENTER, _SCATTER, _SLOPE = "center[0,0]", "scatter[0,0,0]", "slope[0]"
_LEAST_VARIANCES = {_CENTER: 1.0, _SLOPE: 1.0, _SCATTER: 2.0, "scale[0]": 0.5}  # of maximum likelihood
_HALF, _QUARTER = {"reweight": False}, {"reweight": False, "alpha": 0.25}

# The estimator, its settings, the columns, and by quantity its efficiency from the literature's formula.
CASES: list[tuple[str, dict[str, Any], int, dict[str, float]]] = [
    ("median", {}, 1, {_CENTER: 0.6366, "scale[0]": 0.3675}),
    ("trimmed_mean", {"trim": 0.05}, 1, {_CENTER: 0.9744}),
    ("trimmed_mean", {"trim": 0.1}, 1, {_CENTER: 0.9430}),
    ("trimmed_mean", {"trim": 0.2}, 1, {_CENTER: 0.8736}),
    ("m_location", {}, 1, {_CENTER: 0.95}),
    ("m_location", {"loss": "biweight"}, 1, {_CENTER: 0.95}),
    ("m_location", {"loss": "biweight", "efficiency": 0.85}, 1, {_CENTER: 0.85}),
    ("m_regression", {}, 3, {_SLOPE: 0.95}),
    ("s_regression", {}, 3, {_SLOPE: 0.2868}),
    ("mm_regression", {}, 3, {_SLOPE: 0.95}),
    ("mm_regression", {"efficiency": 0.85}, 3, {_SLOPE: 0.85}),
    ("lts", _HALF, 3, {_SLOPE: 0.0713}),
    ("lts", _QUARTER, 3, {_SLOPE: 0.2764}),
    ("mcd", _HALF, 2, {_CENTER: 0.1534, _SCATTER: 0.062}),
    ("mcd", _QUARTER, 2, {_CENTER: 0.4034, _SCATTER: 0.262}),
    ("mcd", _HALF, 5, {_CENTER: 0.2615}),
    ("mcd", _QUARTER, 5, {_CENTER: 0.5311}),
    ("mcd", _HALF, 10, {_CENTER: 0.3265, _SCATTER: 0.205}),
    ("mcd", _QUARTER, 10, {_CENTER: 0.5973, _SCATTER: 0.459}),
]


def main() -> None:
    print("| estimator | columns | quantity | measured | closed form | off by |\n" + "|---" * 6 + "|")
    for name, settings, columns, efficiencies in CASES:
        estimator = robfw.estimator(name, **settings)
        if robfw.problem_of(estimator).has_response:
            data = robfw.data_source("linear_model", n=100, slopes=[1] * (columns - 1))
        else:
            data = robfw.data_source("normal", n=100, means=[[0] * columns])
        combination = robfw.Combination(
            data=data, contamination=robfw.contamination("none"), estimator=estimator
        )
        values: Any = robfw.measure("asymptotic_variance").evaluate(combination)
        for quantity, known in efficiencies.items():
            found = _LEAST_VARIANCES[quantity] / values[f"asymptotic[{quantity}; {quantity}]"]
            off = found / known - 1
            print(f"| {name} {settings} | {columns} | {quantity} | {found:.4f} | {known} | {off:.2%} |")


if __name__ == "__main__":
    main()
