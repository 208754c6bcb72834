"""The names under which estimates and covariances are stored. The view `variances` takes them apart."""

from collections.abc import Collection, Mapping, Sequence

import robfw


def of_each(kind: str, names: Sequence[str], values: robfw.Floats) -> dict[str, float]:
    """Such as `estimand[radius]`."""
    return {f"{kind}[{name}]": value for name, value in zip(names, values.tolist(), strict=True)}


def of_pairs(kind: str, names: Sequence[str], matrix: robfw.Floats) -> dict[str, float]:
    """Such as `asymptotic[center[0,0]; radius]`, once for each pair."""
    order = sorted(range(len(names)), key=lambda index: names[index])
    return {
        f"{kind}[{names[i]}; {names[j]}]": float(matrix[i, j])
        for rank, i in enumerate(order)
        for j in order[rank:]
    }


def of_problem(
    names: Sequence[str], interest: Collection[str], truth: Mapping[str, float]
) -> dict[str, float]:
    """Which of these parameters are of interest, and the true values that are known of them."""
    return {f"of_interest[{name}]": 1.0 for name in names if name in interest} | {
        f"truth[{name}]": truth[name] for name in names if name in truth
    }


def of_total(interest: Collection[str], totals: Mapping[str, float]) -> dict[str, float]:
    """Such as `center_variance`, which every problem has, and again as `slope_variance` for slopes."""
    own = {name.partition("[")[0] for name in interest}
    stems = sorted({"center", *own}) if len(own) == 1 else ["center"]
    return {f"{stem}_{kind}": total for stem in stems for kind, total in totals.items()}


def by_own_name(headline: Sequence[str], stored: Sequence[str]) -> list[str]:
    """The headline, with the total variance named for its parameters if they are not centres."""
    stems = [name.removesuffix("_variance") for name in stored if name.endswith("_variance")]
    own = [stem for stem in stems if stem != "center"] or ["center"]
    return list(dict.fromkeys(name.replace("center", stem, 1) for stem in own for name in headline))
