"""Fills the tables of docs/benchmarks.md from what benchmarks/speed.py recorded."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/benchmarks.md"
SHAPES = ["real", "tiny", "usual", "wide", "factor", "tall"]


def recorded() -> pd.DataFrame:
    files = sorted((ROOT / "benchmarks/recorded").glob("speed-*.csv"))
    rows = pd.concat([pd.read_csv(each) for each in files], ignore_index=True).fillna({"data": ""})
    return rows.assign(ratio=rows.peer_seconds / rows.seconds).query("half == 'held-out'")


def _table(heading: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |".replace("|  |", "| |") for row in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])


def _short(value: float) -> str:
    return "" if pd.isna(value) else f"{value:,.0f}" if value >= 9.95 else f"{value:.{1 + (value < 0.95)}f}"


def _percent(value: float) -> str:
    return "" if pd.isna(value) else f"{value:.1%}"


def fits(rows: pd.DataFrame) -> str:
    def cells(each: pd.DataFrame) -> list[str]:
        return list(map(_short, [*each.groupby("shape").ratio.median().reindex(SHAPES), each.ratio.min()]))

    own = rows.query("kind == 'fit'")
    table = _table(
        ["estimator", "in R", *SHAPES, "worst"],
        (
            [f"`{what}`", f"`{peer}`", *cells(each)]
            for (what, peer), each in own.groupby(["what", "peer"], sort=False)
        ),
    )
    ratios = own.query("what != 'least_squares'").ratio.dropna()
    return (
        f"{table}\n\nOver the {len(ratios)} cases other than least squares, the median ratio is "
        f"{ratios.median():.1f}, and {(ratios < 2).sum()} are below 2. "
        f"R gave no fit in {own.peer_seconds.isna().sum()} more."
    )


def shares(rows: pd.DataFrame) -> str:
    own = rows.query("kind == 'fit'").dropna(subset="share")
    return _table(
        ["estimator", "real tables", "made-up tables", "R, on all"],
        (
            [
                f"`{what}`",
                *(
                    _percent(each.share[(each["shape"] == "real") == is_real].mean())
                    for is_real in (True, False)
                ),
                _percent(each.peer_share.mean()),
            ]
            for what, each in own.groupby("what", sort=False)
        ),
    )


def calls(rows: pd.DataFrame) -> str:
    own = rows.query("kind in ['call', 'adapter', 'study']")
    return _table(
        ["ours", "the peer", "median", "worst"],
        (
            [
                what if each.kind.iloc[0] == "study" else f"`{what}`",
                f"`{peer}`",
                *map(_short, each.ratio.agg(["median", "min"])),
            ]
            for (what, peer), each in own.groupby(["what", "peer"], sort=False)
        ),
    )


def seconds(rows: pd.DataFrame, kind: str) -> str:
    own = rows[rows.kind == kind]
    cells = zip(own.what, own.data, own.seconds, strict=True)
    return _table(
        [kind, "on", "seconds"], ([f"`{what}`", data, _short(value)] for what, data, value in cells)
    )


def compiles(rows: pd.DataFrame) -> str:
    own = rows.query("kind == 'compile' and data in ['', 'k=2']").sort_values("seconds", ascending=False)
    return (
        ", ".join(f"`{what}` {_short(value)}" for what, value in zip(own.what, own.seconds, strict=True))
        + "."
    )


def page() -> str:
    rows = recorded()
    parts = {"fits": fits(rows), "shares": shares(rows), "calls": calls(rows), "compiles": compiles(rows)}
    parts |= {kind: seconds(rows, kind) for kind in ("measure", "command")}
    return re.sub(
        r"(<!-- recorded: (\w+) -->).*?(<!-- end -->)",
        lambda found: f"{found[1]}\n\n{parts[found[2]]}\n\n{found[3]}",
        PAGE.read_text("utf-8"),
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
