"""The names under which estimates and covariances are stored. The view `variances` takes them apart."""

from collections.abc import Collection, Mapping, Sequence

from pydantic import BaseModel, Field

import robfw

_MOST_PAIRED = 100  # parameters, which have 5,050 covariances


class Pairs(BaseModel):
    """A setting for a measure that stores a covariance matrix."""

    all_pairs: bool = Field(
        default=False,
        description=f"whether to store every covariance, even of more than {_MOST_PAIRED} parameters",
    )

    def blocks(self, count: int, interest: Sequence[int]) -> list[list[int]]:
        """The groups of parameters, by index, within which covariances are stored. Each is in one group."""
        if self.all_pairs or count <= _MOST_PAIRED:
            return [list(range(count))]
        paired = list(interest) if 0 < len(interest) <= _MOST_PAIRED else [0]
        return [paired] + [[index] for index in range(count) if index not in paired]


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
