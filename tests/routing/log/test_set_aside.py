import pytest

from routing.log.erasure import note_erasure
from routing.log.spool import Spool
from routing.log.writer import write_spooled
from routing.models import Decision, PromptText
from tests.support.making import edit, make_decisions


@pytest.fixture
def spool(tmp_path):
    return Spool(tmp_path / "spool.sqlite3", max_bytes=2**20)


def set_aside(spool, task, user, *, decision_too=False):
    """A request of this user whose text the database refuses."""
    edit(task, store_text="all")
    [decision] = make_decisions(task, 1, user=user)
    text = PromptText.objects.get(pk=decision.pk)
    text.created_at = decision.reason = None
    PromptText.objects.filter(pk=decision.pk).delete()
    Decision.objects.filter(pk=decision.pk if decision_too else None).delete()
    spool.append([decision, text] if decision_too else [text])
    spool.drain(write_spooled)
    return str(decision.pk)


def files(tmp_path):
    return [path.read_text() for path in (tmp_path / "set-aside").iterdir()]


@pytest.mark.parametrize("decision_too", [False, True])
def test_erasure_removes_that_users_files_and_no_others(transactional_db, task, spool, tmp_path, decision_too):
    ada, bob = (set_aside(spool, task, user, decision_too=decision_too) for user in ("ada", "bob"))
    note_erasure("user", "bob", [task.pk + 1])
    spool.set_aside.apply_erasures()
    assert len(files(tmp_path)) == 2 + 2 * decision_too
    note_erasure("user", "ada", [])
    spool.set_aside.apply_erasures()
    assert [(ada in text, bob in text) for text in files(tmp_path)] == [(False, True)] * (1 + decision_too)


def test_a_file_whose_users_cannot_be_told_goes_with_the_next_erasure(api, spool, tmp_path):
    note_erasure("user", "earlier", [])
    elsewhere = Spool(tmp_path / "other", max_bytes=2**20)
    elsewhere.append_commit(b'[{"text": "A secret, cut sho')
    elsewhere.drain(write_spooled)
    (tmp_path / "other").write_bytes(b"A secret, and no database " * 1000)
    elsewhere.drain(write_spooled)
    elsewhere.set_aside.apply_erasures()
    assert len(files(tmp_path)) == 2
    api.post("/api/v1/erasures", json={"user": "ada"}).raise_for_status()
    assert files(tmp_path) == []
