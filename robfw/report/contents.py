"""Which tables and figures go into a report. A reader's patience is limited, and so is the time to draw."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from robfw.report.gallery import Gallery, Subject
from robfw.report.stored import Mean, StoredExperiment
from robfw.report.trends import MAX_PANELS

_MAX_TABLES = 60  # of one measure
_MAX_FIGURES, _PANEL_BUDGET = 60, 150  # of one experiment. Headline figures are drawn even beyond them.
_SHARES = (MAX_PANELS, 24, 12, 8, 4)  # the panels that each headline figure may get


@dataclass
class Part:
    """A quantity's table, and its figures with the most panels that each may have."""

    label: str
    quantity: str
    means: Sequence[Mean]
    is_main: bool
    drawn: list[tuple[Subject, int]] = field(default_factory=list)
    undrawn: list[Subject] = field(default_factory=list)


def plan_parts(gallery: Gallery) -> list[Part]:
    """Each measure's headline quantities come first, and those with indices last."""
    stored, parts = gallery.stored, dict[tuple[str, str], Part]()
    for label in dict.fromkeys(label for label, _ in stored.by_quantity):
        means = {name: each for (measure, name), each in stored.by_quantity.items() if measure == label}
        main = next(iter(means.values()))[0].levels["measure"].measure.headline_among(list(means))
        ordered = [*main, *sorted((name for name in means if name not in main), key=lambda name: "[" in name)]
        parts |= {
            (label, name): Part(label, name, means[name], name in main) for name in ordered[:_MAX_TABLES]
        }

    subjects = [(part, each) for each in gallery.subjects if (part := parts.get((each.label, each.quantity)))]
    headline = [(part, each) for part, each in subjects if part.is_main and each.panels]

    def panels_with(most: int) -> int:
        return sum(min(each.panels, most) for _, each in headline)

    share = next((most for most in _SHARES if panels_with(most) <= _PANEL_BUDGET), _SHARES[-1])
    for part, each in headline:
        part.drawn.append((each, share))
    figures, panels = len(headline), panels_with(share)
    for part, each in subjects:
        if not part.is_main and "[" not in part.quantity and each.panels:
            if figures < _MAX_FIGURES and panels + each.panels <= _PANEL_BUDGET and each.panels <= MAX_PANELS:
                part.drawn.append((each, MAX_PANELS))
                figures, panels = figures + 1, panels + each.panels
            else:
                part.undrawn.append(each)
    return list(parts.values())


def left_out(stored: StoredExperiment, parts: Sequence[Part]) -> dict[str, int]:
    """By each measure's label, how many of its quantities have no table."""
    counts = Counter(dict.fromkeys((level.label for level in stored.levels["measure"].values()), 0))
    counts.update(label for label, _ in stored.by_quantity)
    counts.subtract(part.label for part in parts)
    return counts
