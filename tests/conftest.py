import os
from contextlib import ExitStack

import pytest

from tests.support.making import make_model, make_task
from tests.support.processes import Installation, new_database
from tests.support.web import Web


@pytest.fixture
def small(db):
    return make_model("small", 0.15)


@pytest.fixture
def large(db):
    return make_model("large", 3.0)


@pytest.fixture
def task(small, large):
    return make_task("support", [small, large])


@pytest.fixture
def web(transactional_db, settings, tmp_path):
    settings.DATA_DIR = tmp_path
    server = Web()
    yield server
    server.stop()


@pytest.fixture
def api(web, task):
    return web.client()


@pytest.fixture
def installation(tmp_path):
    """On Postgres and Redis when the suite runs on them, and otherwise on the embedded store."""
    with ExitStack() as cleanup:
        variables = {}
        if server := os.environ.get("DATABASE_URL"):
            variables["DATABASE_URL"] = cleanup.enter_context(new_database(server))
        if redis := os.environ.get("REDIS_URL"):
            variables["REDIS_URL"] = redis
        installed = Installation(tmp_path, **variables)
        cleanup.callback(installed.stop)
        yield installed
