"""Choosing the revision of each plugin that results are stored under.

Only running a plugin tells what it uses, so that cannot be part of a hash made beforehand. The store instead
lists, for each revision, the inputs that its trials have used. A run takes up the first revision whose inputs
are all as they were, and otherwise begins a new one. This is how ccache treats a compiler's header files.
"""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from robfw.identity.classes import plugin_key
from robfw.identity.code import digest
from robfw.identity.inputs import ABSENT, Input, Present


class Recorded(NamedTuple):
    """An input as some run found it. `folder` is where that run's experiment was, if this user knows."""

    input: Input
    hash: str
    folder: Path | None


@dataclass(eq=False)
class Revision:
    """One state of a plugin's code and inputs. `token` stands for it in the identity of results."""

    plugin: str  # its kind and name
    fingerprint: str
    token: str
    inputs: set[Recorded] = field(default_factory=set)
    last_run: int = 0  # the latest of this experiment's runs to use it


def subjects_of(cls: type, settings_hash: str) -> tuple[str, str]:
    """What can be asked to be recomputed: the plugin as a whole, and the plugin with these settings."""
    return plugin_key(cls), digest(plugin_key(cls), settings_hash)


class History:
    """`recomputed` counts how often each subject has been asked for.

    `variants` has, by stem, each level's variant if it is not the first. Repeating probes alters it, and adds
    to `mismatches` the stems that have changed.
    """

    def __init__(
        self,
        present: Present,
        revisions: Sequence[Revision] = (),
        recomputed: Mapping[str, int] | None = None,
        variants: Mapping[str, str] | None = None,
    ) -> None:
        self.present = present
        self.recomputed = Counter(recomputed)
        self.variants = dict(variants or {})
        self.mismatches: set[str] = set()
        self._revisions = revisions
        self.choose = functools.cache(self._choose)

    def changes(self, revision: Revision) -> list[Input]:
        self.present.expect(each.input for each in revision.inputs)
        return sorted({each.input for each in revision.inputs if not self._is_current(each)})

    def latest(self, plugin: str, fingerprint: str) -> Revision | None:
        """The one that this experiment used last."""
        used = (each for each in self._revisions if each.plugin == plugin and each.last_run)
        same_code = (each for each in used if each.fingerprint == fingerprint)
        return max(same_code, key=lambda each: each.last_run, default=None)

    def _choose(self, plugin: str, fingerprint: str, first_token: str) -> Revision:
        """Any store with this history gives the same token, so that trials have one name and parts merge."""
        earlier = [
            each
            for each in self._revisions
            if each.plugin == plugin and (each.fingerprint == fingerprint or each.token == first_token)
        ]
        for revision in earlier:
            if not self.changes(revision):
                return Revision(plugin, fingerprint, revision.token, revision.inputs)
        token = digest(fingerprint, sorted(each.token for each in earlier)) if earlier else first_token
        return Revision(plugin, fingerprint, token)

    def _is_current(self, recorded: Recorded) -> bool:
        used, was, folder = recorded
        # A copy of an experiment may still read the original's file, by its absolute path.
        return self.present.matches(used, was) and (
            self.present.matches(used, was, folder) or self.present.hash(used, folder) == ABSENT
        )
