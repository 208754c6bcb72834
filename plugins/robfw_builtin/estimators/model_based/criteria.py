"""The information criteria that choose a number of components."""

import math
import warnings
from typing import Literal, TypeAlias

Criterion: TypeAlias = Literal["bic", "aic", "icl"]
Count: TypeAlias = int | Criterion


def penalty_per_parameter(k: Count, n: int) -> float:
    """In log-likelihood. Where k is given, the BIC makes any other choice."""
    return 1.0 if k == "aic" else math.log(n) / 2


def choice_of_k(k: Count, max_k: int | None, chosen: int, cut_short: bool) -> dict[str, float]:
    """The extras that record what a criterion chose. It warns if `max_k` held the criterion back."""
    if isinstance(k, int):
        return {}
    if cut_short:
        warnings.warn(f"the {k.upper()} would choose more than max_k = {max_k} components", stacklevel=4)
    return {"chosen_k": chosen} | ({} if max_k is None else {"limited_by_max_k": cut_short})
