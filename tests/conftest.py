import gc

import pytest

from slarconsole.cli import OBJECTS_PER_COLLECTION
from slarconsole.server.serving import calm_garbage_collector
from tests.support.application import Application
from tests.support.making import make_model, make_task
from tests.support.processes import new_installation
from tests.support.provider import Provider
from tests.support.web import Web


def pytest_collection_finish():
    """As the service's own processes do."""
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    calm_garbage_collector()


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
def provider():
    server = Provider()
    yield server
    server.stop()


@pytest.fixture
def empty_installation(tmp_path):
    with new_installation(tmp_path) as installed:
        yield installed


@pytest.fixture(scope="session")
def migrated(tmp_path_factory):
    """Migrating takes longer than most tests, so it is done once."""
    with new_installation(tmp_path_factory.mktemp("migrated")) as installed:
        installed.run("migrate")
        yield installed


@pytest.fixture
def installation(tmp_path, migrated):
    with new_installation(tmp_path, like=migrated) as installed:
        yield installed


@pytest.fixture
def app(api, web):
    return Application(api, web)
