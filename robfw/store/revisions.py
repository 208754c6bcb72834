"""Reading and writing the revisions of plugins, with the inputs that their trials have used."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from sqlalchemy import Connection, delete, select

from robfw.design.design import Design
from robfw.identity.history import History, Recorded, Revision
from robfw.identity.inputs import ABSENT, Input, Present, Use
from robfw.machine.user import recall_folder
from robfw.plugin.errors import InputError
from robfw.store import schema
from robfw.store.bulk import insert_tuples, replace_tuples


def read_history(connection: Connection, experiment: str, present: Present) -> History:
    table, inputs, runs, origins = schema.revisions, schema.inputs, schema.runs, schema.origins
    used = select(
        inputs.c.plugin, inputs.c.token, inputs.c.kind, inputs.c.name, inputs.c.hash, origins.c.folder
    )
    recorded: dict[tuple[str, str], set[Recorded]] = defaultdict(set)
    rows = connection.execute(used.join(origins, origins.c.run_id == inputs.c.run_id).distinct()).all()
    folders = {tag: recall_folder(tag) for tag in {row.folder for row in rows}}
    for plugin, token, kind, name, hash_, tag in rows:
        recorded[plugin, token].add(Recorded(Input(kind, name), hash_, folders[tag]))

    revisions: dict[tuple[str, str, str], Revision] = {}
    in_order = select(table.c.plugin, table.c.fingerprint, table.c.token, runs.c.id, runs.c.experiment)
    for plugin, fingerprint, token, run_id, name in connection.execute(
        in_order.join(runs).order_by(runs.c.id)
    ):
        new = Revision(plugin, fingerprint, token, recorded[plugin, token])
        revision = revisions.setdefault((plugin, fingerprint, token), new)
        if name == experiment:
            revision.last_run = run_id
    counts = connection.execute(select(schema.recomputed))
    variants = select(schema.variants.c.stem, schema.variants.c.variant)
    own = connection.execute(variants.where(schema.variants.c.experiment == experiment))
    return History(present, list(revisions.values()), dict(counts.all()), dict(own.all()))


class InputLog:
    """Writes a run's revisions and variants, and each input ahead of the first result that rests on it."""

    def __init__(
        self,
        connection: Connection,
        run_id: int,
        design: Design,
        history: History,
        say: Callable[[str], None],
    ) -> None:
        self._connection, self._run_id, self._present, self._say = connection, run_id, history.present, say
        self._seen: set[Use] = set()
        self._hashes: dict[Input, str] = {}
        self._products: set[Input] = set()
        self._tokens: dict[str, set[str]] = defaultdict(set)
        for each in dict.fromkeys(level.revision for level in design.levels()):
            self._tokens[each.plugin].add(each.token)
            insert_tuples(connection, schema.revisions, [(run_id, each.plugin, each.token, each.fingerprint)])
        replace_tuples(connection, schema.recomputed, history.recomputed.items())
        variants = ((design.experiment.name, *each) for each in history.variants.items())
        replace_tuples(connection, schema.variants, variants)

    def take(self, uses: Iterable[Use]) -> None:
        """Raises InputError if the results that come with these uses must not be stored."""
        new = set(uses) - self._seen
        self._seen |= new
        table = schema.inputs
        for plugin, used, hash_, revision in sorted(new, key=lambda use: (use.hash is not None, use.input)):
            used = used.stored(self._present.folder)
            if hash_ is None:
                self._products.add(used)
                which = table.c.run_id == self._run_id, table.c.kind == used.kind, table.c.name == used.name
                self._connection.execute(delete(table).where(*which))
            elif used not in self._products:
                if hash_ == self._present.stamp(used) != ABSENT:
                    hash_ = self._present.hash(used)
                self._check(plugin, used, hash_)
                tokens = [revision] if revision else self._tokens[plugin]
                rows = ((self._run_id, plugin, token, *used, hash_) for token in tokens)
                insert_tuples(self._connection, table, rows)

    def _check(self, plugin: str, used: Input, hash_: str) -> None:
        here = self._present.hash(used)
        first = self._hashes.setdefault(used, hash_ if here == ABSENT else here)
        if hash_ == first:
            return
        if used.kind == "values":
            raise InputError(
                f"{used} cannot be sent to the workers, since {plugin} imports it by a computed name. "
                "Import it with an import statement."
            )
        if used.kind in ("writable", "listing") or ABSENT in (first, hash_):  # the plugin may be the writer
            self._say(
                f"During this run {used} changed, so the next run will recompute {plugin}. "
                "A plugin's scratch files belong in a temporary folder."
            )
            return
        raise InputError(
            f"{used}, which {plugin} uses, is not what this run began with. "
            "It was edited meanwhile, or the machines differ."
        )
