"""What release 0.1.0 stored opens whole, on the embedded store and on Postgres."""

import json
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tomllib
from contextlib import closing
from copy import deepcopy
from pathlib import Path

import psycopg
import pytest

from tests.support.waiting import eventually

FIXTURE = Path(__file__).with_name("format_1")
EXPECTED = json.loads((FIXTURE / "expected.json").read_text())


@pytest.fixture
def installation(empty_installation):
    return empty_installation


def rows_of(path, query):
    with closing(sqlite3.connect(path)) as store:
        cursor = store.execute(query)
        return [column for column, *_ in cursor.description], cursor.fetchall()


def copy_to_postgres(installation, store):
    """Makes the database what the release would have left: its tables, holding the embedded store's rows."""
    for step in (["auth"], ["feedback", "0001"]):
        installation.run("migrate", *step)
    with psycopg.connect(installation.environment["DATABASE_URL"], options="-c timezone=UTC") as database:
        found = database.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        tables = [name for (name,) in found if name.startswith(("routing_", "feedback_")) or name == "auth_user"]
        for table in tables:
            columns, rows = rows_of(store, f"SELECT * FROM {table}")
            listed = ", ".join(f'"{column}"' for column in columns)
            with database.cursor().copy(f"COPY {table} ({listed}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        numbered = "SELECT table_name, column_name FROM information_schema.columns WHERE is_identity = 'YES'"
        for table, column in database.execute(numbered).fetchall():
            sequence = f"pg_get_serial_sequence('{table}', '{column}')"
            database.execute(f"SELECT setval({sequence}, max({column})) FROM {table}")


@pytest.fixture(params=["store", "backup"])
def upgraded(request, installation, tmp_path):
    with tarfile.open(FIXTURE / "files.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    old, data = tmp_path / "old", Path(installation.environment["SLAR_DATA_DIR"])
    installation.environment["SLAR_DECISION_DAYS"] = "100000"
    data.mkdir()
    shutil.copy(old / "spool.sqlite3", data)
    if request.param == "backup":
        installation.run("restore", str(old / "slar.backup"))
    elif "DATABASE_URL" in installation.environment:
        copy_to_postgres(installation, old / "slarconsole.sqlite3")
    else:
        shutil.copy(old / "slarconsole.sqlite3", data)
    installation.run("migrate")
    return installation


def figures(installation):
    environment = installation.environment | {"DJANGO_SETTINGS_MODULE": "slarconsole.settings"}
    command = [sys.executable, "-m", "tests.upgrade.figures"]
    return json.loads(subprocess.check_output(command, env=environment, cwd=FIXTURE.parents[2]))


def assert_same(found, expected):
    for name, value in expected.items():
        if isinstance(value, dict):
            assert_same(found[name], value)
        else:
            assert found[name] == pytest.approx(value), name


def true_saving(report):
    """Each request sent 3,000 tokens and got 100. The safe model read 2,800 of them from its cache."""
    on_safe_model = (200 * 3.0 + 2800 * 0.3 + 100 * 12.0) / 1e6
    return report["requests"] * on_safe_model - report["model_usd"] - report["judge_usd"]


def test_the_same_figures_the_same_predictions_and_an_empty_spool(upgraded):
    assert_same(figures(upgraded), EXPECTED["stored"])
    referee = tomllib.loads(upgraded.run("export").stdout)["models"]["referee"]
    assert referee["base_url"].startswith("http://127.0.0.1")

    api = upgraded.client(upgraded.serve(command="web"))
    spool = Path(upgraded.environment["SLAR_DATA_DIR"]) / "spool.sqlite3"
    eventually(lambda: not rows_of(spool, "SELECT id FROM commits")[1])
    assert figures(upgraded)["decisions"] == EXPECTED["drained"]["decisions"]
    for prompt, predicted in EXPECTED["predicted"].items():
        messages = [{"role": "system", "content": EXPECTED["instructions"]}, {"role": "user", "content": prompt}]
        decision = api.post("/api/v1/route", json={"task": "support", "messages": messages}).json()
        candidates = api.get(f"/api/v1/decisions/{decision['id']}").json()["candidates"]
        assert {each["model"]: each["predicted_satisfaction"] for each in candidates} == pytest.approx(predicted)

    for command in ("worker", "beat"):
        upgraded.start(command)
    settled = eventually(lambda: (found := figures(upgraded))["unsettled"] == 0 and found)
    pinned, support = (settled["reports"][slug] for slug in ("pinned", "support"))
    expected = deepcopy(EXPECTED["drained"]["reports"])
    # What the release had wrong: every saving, and a complaint that named the application's own UUID.
    assert (pinned["saving_usd"], pinned["against"]) == (0, ["large"])
    assert pinned["assessment"]["shortfall"] > expected["pinned"].pop("assessment")["shortfall"] + 0.5
    assert support["saving_usd"] == pytest.approx(true_saving(support), rel=1e-5)
    assert support["judged_by"] == ["referee"]  # It had counted for the model that answered.
    for report in expected.values():
        del report["saving_usd"]
    assert_same(settled["reports"], expected)
    assert settled["feedback"] == EXPECTED["drained"]["feedback"]
    assert not spool.with_name("set-aside").exists()
