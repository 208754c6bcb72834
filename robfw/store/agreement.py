"""Whether the results of the attached store `part` may be pooled with those of `main`. See absorb.py.

A cell's hash covers the seed, the settings and the plugins' code. It cannot cover what only a run finds out,
so two stores may have one hash for different things. Their inputs, probes and common trials tell.
"""

import json
import re
import sqlite3
from collections import defaultdict
from typing import Any

from robfw.identity.environment import differences
from robfw.identity.inputs import Input
from robfw.store.schema import FAILED

_ROUNDING = 1e-9  # processors of different kinds may differ in the last digits

_DESIGN = """SELECT c.hash, max(s.span) FROM {0}.robfw_slots AS s
JOIN {0}.robfw_experiments AS x ON x.id = s.experiment_id
JOIN {0}.robfw_cells AS c ON c.id = coalesce(s.collected_id, s.cell_id) WHERE x.name = ? GROUP BY c.hash"""
_SEED = "SELECT seed FROM {0}.robfw_experiments WHERE name = ?"
_LEVELS = """SELECT kind || ' ' || l.name, fingerprint, settings FROM {0}.robfw_levels AS l
JOIN {0}.robfw_experiments AS x ON x.id = experiment_id WHERE x.name = ?"""
_INPUTS = "SELECT plugin, token, kind, name, hash FROM {0}.robfw_inputs"
_PROBES = """SELECT DISTINCT step, a.description, b.description FROM part.robfw_probes AS p
JOIN main.robfw_probes AS o USING (stem, variant, context, step, replicate, given)
JOIN main.robfw_environments AS a ON a.hash = o.environment
JOIN part.robfw_environments AS b ON b.hash = p.environment
WHERE p.made <> o.made AND '' NOT IN (p.made, o.made)"""
_COMMON_TRIALS = f"""SELECT p.cell_id, p.replicate FROM part.robfw_outcomes AS p
CROSS JOIN main.robfw_outcomes AS o ON o.cell_id = our_cell(p.cell_id) AND o.replicate = p.replicate
WHERE p.status <> o.status AND p.status NOT IN {FAILED}
UNION ALL SELECT p.cell_id, p.replicate FROM part.robfw_values AS p
CROSS JOIN main.robfw_values AS o ON o.cell_id = our_cell(p.cell_id) AND o.replicate = p.replicate
    AND o.quantity_id = our_quantity(p.quantity_id)
WHERE p.value IS NOT o.value
    AND coalesce(abs(p.value - o.value) > {_ROUNDING} * min(abs(p.value), abs(o.value)), 1)"""


class Disagreement(Exception):
    """The argument says how the stores differ."""


def compare_designs(driver: sqlite3.Connection, name: str) -> int:
    """1 if the part's design of this experiment extends ours, -1 if ours extends it, and 0 if equal."""
    ours, theirs = map(dict, _both(driver, _DESIGN, name))
    has_ours, has_theirs = (
        all(whole.get(cell, 0) >= span for cell, span in piece.items())
        for whole, piece in ((theirs, ours), (ours, theirs))
    )
    if not has_ours and not has_theirs:
        raise Disagreement(f"in the experiment {name!r}, {_difference(driver, name)}")
    return has_ours - has_theirs


def require_same_inputs(driver: sqlite3.Connection) -> None:
    ours, theirs = map(_input_hashes, _both(driver, _INPUTS))
    for plugin, token, used in sorted(ours.keys() & theirs.keys()):
        if ours[plugin, token, used].isdisjoint(theirs[plugin, token, used]):
            raise Disagreement(f"{used}, which {plugin} uses, differs")


def require_same_probes(driver: sqlite3.Connection) -> list[str]:
    """As in a run, another processor or library excuses a mismatch. Returns a notice of each such."""
    notices = []
    for step, *environments in driver.execute(_PROBES).fetchall():
        mismatch = f"the probe of a plugin's {step} gave different results"
        if not (changes := differences(*map(json.loads, environments))):
            raise Disagreement(f"{mismatch}, so an environment variable or a file differed between the runs")
        notices.append(f"Merged unconfirmed: {mismatch}, but {' and '.join(changes)}, which may be why.")
    return notices


def require_same_results(driver: sqlite3.Connection) -> None:
    if found := driver.execute(_COMMON_TRIALS).fetchall():
        cell_id, replicate = found[0]
        combination = "SELECT combination_hash FROM part.robfw_cells WHERE id = ?"
        [(key,)] = driver.execute(combination, (cell_id,)).fetchall()
        trial = key[:12] + f"-{replicate}" * (replicate >= 0)
        raise Disagreement(f"both have the trial {trial}, with different results")


def _both(driver: sqlite3.Connection, query: str, *parameters: str) -> list[list[Any]]:
    return [driver.execute(query.format(store), parameters).fetchall() for store in ("main", "part")]


def _difference(driver: sqlite3.Connection, name: str) -> str:
    [(our_seed,)], [(their_seed,)] = _both(driver, _SEED, name)
    if our_seed != their_seed:
        return f"the seeds are {their_seed} and {our_seed}"
    ours, theirs = ({level: rest for level, *rest in rows} for rows in _both(driver, _LEVELS, name))
    for level in filter(theirs.get, ours):
        (our_code, our_settings), (their_code, their_settings) = ours[level], theirs[level]
        if our_code != their_code:
            return f"the code of {level} differs"
        one, other = json.loads(our_settings), json.loads(their_settings)
        if changed := [key for key in one | other if one.get(key) != other.get(key)]:
            return f"{level} differs in {', '.join(changed)}"
    if lone := ours.keys() ^ theirs.keys():
        return f"only one has {min(lone)}"
    return "a plugin's text or files differ, or one store has recomputed it after a change"


def _input_hashes(rows: list[Any]) -> dict[tuple[str, str, Input], set[str]]:
    hashes = defaultdict(set)
    for plugin, token, kind, name, hash_ in rows:
        # Each machine has its own tag for a far folder.
        hashes[plugin, token, Input(kind, re.sub(r"^\[\w+\]/", ".../", name))].add(hash_)
    return hashes
