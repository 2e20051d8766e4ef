import pytest

from tests.support.console import client_of


@pytest.fixture
def viewer(db):
    return client_of("Viewers")


@pytest.fixture
def reviewer(db):
    return client_of("Reviewers")


@pytest.fixture
def operator(db):
    return client_of("Operators")
