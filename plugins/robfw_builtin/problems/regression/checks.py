"""The equivariances of a regression estimator (Rousseeuw and Leroy 1987)."""

from collections.abc import Callable

import numpy as np

import robfw
from robfw import Floats
from robfw.testing import SHIFT, Remark, require

_EQUIVARIANT = 1e-3  # how closely a fit must follow, on rows of spread 1


def equivariance_checks(fit: robfw.Fitter, plain: Callable[[], Floats]) -> dict[str, Callable[[], object]]:
    """Only following a shift is required. A penalty or a fixed scale rightly breaks the others."""

    def follows(
        *, mixing: Floats | None = None, tilt: float = 0.0, factor: float = 1.0, shift: float = 0.0
    ) -> bool:
        """The carriers become x @ mixing + shift, and the response factor * (y + tilt * sum(x)) + shift."""
        carriers, response = plain()[:, :-1], plain()[:, -1]
        mixing = np.eye(carriers.shape[1]) if mixing is None else mixing
        changed = np.column_stack([carriers @ mixing, factor * (response + tilt * carriers.sum(axis=1))])
        before, after = fit(plain()).parameters, fit(changed + shift).parameters
        slopes = after.get("slope", np.zeros(len(mixing)))
        undone = {
            "slope": mixing @ slopes / factor - tilt,
            "intercept": (after.get("intercept", 0.0) + shift * (slopes.sum() - 1)) / factor,
            "scale": after.get("scale", 0.0) / abs(factor),
        }
        return all(
            np.allclose(value, before[name], rtol=0, atol=_EQUIVARIANT)
            for name, value in undone.items()
            if name in before
        )

    def shapes() -> None:
        found, carriers = fit(plain()).parameters, plain().shape[1] - 1
        require("slope" in found or "scale" in found, "the fit has no slope, and its problem is regression")
        for name, wanted in {"intercept": (), "slope": (carriers,), "scale": ()}.items():
            shape = found[name].shape if name in found else wanted
            require(shape == wanted, f"{name} has the shape {shape}, and should have {wanted}")

    def shifted() -> None:
        if "intercept" not in fit(plain()).parameters:
            fit(plain() + SHIFT)  # a hyperplane through the origin cannot follow
            return
        require(follows(shift=SHIFT), "the fit did not move with the rows. Centre the columns first.")

    def note_unless(holds: bool, excuse: str) -> None:
        if not holds:
            raise Remark(f"the fit did not follow, which is right only if {excuse}")

    def mixed() -> Floats:
        """Powers of 2 and small whole numbers, so that no digit of a row is lost."""
        count = plain().shape[1] - 1
        return np.asarray((np.eye(count) + np.tri(count, k=-1)) * (-8.0) ** np.arange(1, count + 1))

    in_units, penalised = "a setting is in the data's units", "the method favours some slopes or axes"
    return {
        "shapes": shapes,
        "shifted by 1e9": shifted,
        "scaled by 1e-9": lambda: note_unless(
            follows(mixing=np.eye(plain().shape[1] - 1) * 2.0**-30, factor=2.0**-30), in_units
        ),
        "scale equivariance": lambda: note_unless(follows(factor=-4.0), in_units),
        "regression equivariance": lambda: note_unless(follows(tilt=3.0), penalised),
        "affine equivariance": lambda: note_unless(follows(mixing=mixed()), penalised),
    }
