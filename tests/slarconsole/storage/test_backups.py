import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from slarconsole.storage import backups
from tests.support.load import CONFIGURATION
from tests.support.processes import Installation

FILL = """
from feedback.learning.job import learn
from feedback.settling.settle import settle
from django.conf import settings
from django.contrib.auth.models import Group, User
from numpy.random import default_rng
from routing.clock import now
from routing.decide.choose import Ask, decide
from routing.log.spool import Spool
from routing.models import ApiKey, Task
from routing.process.config_cache import load_config_cache
from tests.support.making import make_decisions, rate, review
task = Task.objects.get()
User.objects.create_user("viewer").groups.add(Group.objects.get(name="Viewers"))
decisions = make_decisions(task, 50, key_id=ApiKey.issue("app", tasks=[task])[0].pk, user="zoë", allow=[1, 2])
rate(decisions, "thumbs_down"), review(decisions, False), settle(), learn()
late = decide(load_config_cache().live["support"], [Ask("Hi", 1, [True] * 2)] * 46, now=now(), rng=default_rng(0))
Spool(settings.DATA_DIR / "spool.sqlite3", max_bytes=2**20).append([*decisions[:5], *(each.decision for each in late)])
"""


def plain(value):
    """Postgres respaces JSON and reorders its keys."""
    return json.dumps(json.loads(value), sort_keys=True) if str(value).startswith(("{", "[")) else repr(value)


def contents(path):
    with closing(sqlite3.connect(path)) as store:
        tables = {name for (name,) in store.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        return {
            table: sorted([*map(plain, row)] for row in store.execute(f"SELECT * FROM {table}"))
            for table in tables - {"django_migrations", "sqlite_sequence"}
        }


def test_an_embedded_store_and_its_spool_move_to_this_one_and_back_whole(installation, tmp_path, request):
    embedded = Installation(tmp_path, SLAR_DATA_DIR=str(tmp_path / "old"), PYTHONPATH=str(request.config.rootpath))
    embedded.apply(CONFIGURATION)
    embedded.run("shell", "--command", FILL)
    embedded.run("backup", "first")
    installation.run("restore", "first")
    installation.run("backup", "second")

    first, second = contents(tmp_path / "first"), contents(tmp_path / "second")
    assert (len(first.pop("commits")), len(first["routing_decision"]), len(second["routing_decision"])) == (1, 50, 96)
    for table in ("routing_decision", "routing_unsettled"):  # The spool adds to these.
        second[table] = [row for row in second[table] if row in first[table]]
    assert second == first
    assert (tmp_path / "second").stat().st_mode & 0o077 == 0
    assert installation.run("key", "a new row gets a new id").stdout
    assert "already holds data" in installation.run("restore", "first", check=False).stderr
    assert "already exists" in installation.run("backup", "first", check=False).stderr


def test_a_file_that_is_no_backup_is_refused(installation, tmp_path):
    (tmp_path / "notes").write_text("Not a database at all, but long enough to be read as one. " * 10)
    assert "cannot be read as a backup" in installation.run("restore", "notes", check=False).stderr


def test_a_mistyped_data_folder_is_refused_and_not_made(tmp_path):
    refused = Installation(tmp_path).run("backup", "file", check=False)
    assert f"There is no store in {tmp_path / 'data'}" in refused.stderr
    assert (refused.returncode, list(tmp_path.iterdir())) == (1, [])


@pytest.mark.parametrize("left", [(), ("-wal",), ("-wal", "-shm")], ids=["closed", "copied", "killed"])
def test_a_store_in_a_read_only_folder_is_read_whole(tmp_path, monkeypatch, left):
    (folder := tmp_path / "read-only").mkdir()
    with closing(sqlite3.connect(tmp_path / "store", isolation_level=None)) as store:
        store.executescript("PRAGMA journal_mode = WAL; CREATE TABLE rows (n); INSERT INTO rows VALUES (1)")
        if not left:
            store.close()
        for suffix in ("", *left):
            shutil.copy(tmp_path / f"store{suffix}", folder)
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may write anywhere, so the files are compared instead.
    backups._copy_file(folder / "store", tmp_path / "copy")
    assert contents(tmp_path / "copy") == {"rows": [["1"]]}
    assert sorted(path.name for path in folder.iterdir()) == sorted(f"store{suffix}" for suffix in ("", *left))
