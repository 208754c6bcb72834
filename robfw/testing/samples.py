"""Checks of the plugins that make samples: data sources and contaminations."""

from collections.abc import Callable
from functools import partial

import numpy as np

from robfw.plugin.arrays import Floats
from robfw.plugin.factors import Contamination, DataSource
from robfw.plugin.problem import DEFAULT_PROBLEM
from robfw.plugin.sample import Sample
from robfw.registry.shortcuts import declared_problem
from robfw.testing.inputs import SHIFT, awkward, with_outliers
from robfw.testing.verdicts import Check, Remark, or_refusal, require, require_repeatable

_COUNT = 3


def data_source_checks(source: DataSource) -> list[Check]:
    def shapes() -> None:
        for seed in range(3):
            sample = _require_sample(source.draw(np.random.default_rng(seed)), "draw")
            shape, has_labels = source.sample_shape(), source.has_labels()
            require(
                shape in (None, sample.x.shape), f"sample_shape says {shape}, and it drew {sample.x.shape}"
            )
            require(has_labels in (None, sample.labels is not None), f"has_labels wrongly says {has_labels}")
            if sample.labels is not None and sample.centers is not None:
                require(sample.labels.max() < len(sample.centers), "a label has no centre. Count from 0.")

    return [
        Check(source, "shapes", shapes),
        Check(source, "repeatable", lambda: require_repeatable(source.draw)),
    ]


def contamination_checks(given: Contamination) -> list[Check]:
    scheme = (given.with_count(_COUNT) or given) if given.unset() else given

    example = declared_problem(getattr(type(given), "checked_on", DEFAULT_PROBLEM), given.name).example_sample

    def labelled(x: Floats) -> Sample:
        usual = example(1)
        return Sample(x=x, labels=usual.labels if len(x) == len(usual.x) else np.arange(len(x)) % 2)

    def spoil(clean: Sample, by: Contamination = scheme) -> Sample:
        sample = _require_sample(by.apply(clean, np.random.default_rng(0)), "apply")
        return sample.traced_to(clean)

    def plain() -> Sample:
        """In the first number of columns that the settings suit."""
        for columns in 2, 1, 3, 4, 5:
            try:
                or_refusal(partial(spoil, clean := example(columns)))
            except Remark:
                continue
            return clean
        return example(2)

    def shapes() -> None:
        sample = spoil(clean := plain())
        kept = sample.origin >= 0
        if sample.labels is not None and clean.labels is not None:
            require(
                np.array_equal(sample.labels[kept], clean.labels[sample.origin[kept]]),
                "a clean row's label is not that of its origin",
            )

    def count() -> None:
        wanted = min(_COUNT, scheme.count_limit(plain()) or _COUNT)
        if (counted := scheme.with_count(wanted)) is None:
            raise Remark("it has no count, so breakdown_point cannot search it")
        sample = spoil(clean := plain(), counted)
        foreign, lost = int(np.sum(sample.origin < 0)), len(clean.x) - len(sample.x)
        did = f"gave {foreign} foreign rows" if foreign or lost <= 0 else f"deleted {lost} rows"
        require((foreign or lost) == wanted, f"with count = {wanted}, it {did}")

    def hard(name: str) -> None:
        or_refusal(partial(spoil, labelled(_hard_inputs(plain().x)[name])))

    # A sample is read-only, so a scheme that writes into its input fails all of these.
    checks: dict[str, Callable[[], object]] = {
        "shapes and untouched input": shapes,
        "repeatable": lambda: require_repeatable(partial(scheme.apply, plain())),
        "count": count,
        "no true labels": lambda: or_refusal(partial(spoil, Sample(x=plain().x))),
    } | {name: partial(hard, name) for name in _hard_inputs(example(1).x)}
    return [Check(given, name, run) for name, run in checks.items()]


def _hard_inputs(x: Floats) -> dict[str, Floats]:
    return {
        "shifted by 1e9": x + SHIFT,
        "scaled by 1e-9": x * 1e-9,
        "an outlier at 1e100": with_outliers(x, 1),
    } | awkward(x)


def _require_sample(value: Sample, method: str) -> Sample:
    require(isinstance(value, Sample), f"{method} must return a robfw.Sample, not {type(value).__name__}")
    return value
