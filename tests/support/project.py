"""A user's folder to run experiments in."""

import contextlib
import io
import sqlite3
import subprocess
import sys
import textwrap
from pathlib import Path

import robfw
from robfw import cli
from robfw.store.connect import holds_store
from robfw.store.query import run_query

ROOT = Path(__file__).parents[2]
COUNT = """
class Count(robfw.AggregateMeasure):
    name = "count"

    def collect(self, trial):
        return 1

    def combine(self, rows):
        return {"count": len(rows)}
"""  # for a plugin file: how many trials an aggregate measure was given


class Project:
    """A user's folder, with an experiment file and a store."""

    def __init__(self, folder):
        self.folder = folder
        self.file = folder / "study.toml"
        self.store = folder / "results.sqlite"

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def run(self, text=None, **options):
        if text is not None:
            self.write(self.file.name, text)
        return robfw.run(self.file, self.store, **{"jobs": 1, "quiet": True} | options)

    def rows(self, sql, *parameters):
        frame = robfw.Results(self.store).query(sql, parameters)
        return [tuple(row) for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False)]

    def contents(self):
        """All that the views say of the results, in a fixed order and without this folder's name."""
        views = ("results", "summary", "failures", "warnings", "precision")
        with contextlib.closing(sqlite3.connect(self.store)) as connection:
            assert connection.execute("pragma integrity_check").fetchall() == [("ok",)]
            assert connection.execute("pragma foreign_key_check").fetchall() == []
            return {
                view: sorted(
                    repr(row).replace(str(self.folder), "")
                    for row in connection.execute(f"select * from {view}")
                )
                for view in views
            }

    def count(self, view="results"):
        """The rows in a view so far, while a run may be starting or writing."""
        return (
            run_query(self.store, f"select count(*) from {view}").rows[0][0] if holds_store(self.store) else 0
        )

    def call(self, *arguments):
        """A command's output and messages, from this process. It is for fixtures that outlive a test."""
        with (
            contextlib.chdir(self.folder),
            contextlib.redirect_stdout(io.StringIO()) as output,
            contextlib.redirect_stderr(io.StringIO()) as messages,
        ):
            assert not cli.application(arguments[0])(arguments, standalone_mode=False), messages.getvalue()
        return output.getvalue(), messages.getvalue()

    def start(self, *arguments, **options):
        command = [sys.executable, "-m", "robfw", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, text=True, **pipes | options)
