import subprocess
from pathlib import Path

import numpy as np
import pytest
from django.db import connection

from routing import clock
from routing.decide.choose import Ask, decide
from routing.log.spool import Spool
from routing.log.writer import write_spooled
from routing.models import Decision, PromptText, ResponseText
from routing.process.config_cache import load_config_cache
from tests.support.chat import Chat, outcome_of
from tests.support.making import edit
from tests.support.provider import DONE, Gate, chunk, streams

SECRET = "my passport number is 7Q-ZX-41"


@pytest.fixture(autouse=True)
def storing(web, task):
    edit(task, store_text="all")


def erase(api):
    return api.post("/api/v1/erasures", json={"user": "u1"}).json()["erased"]


def test_a_stream_that_ends_after_its_users_erasure_stores_nothing(api, web, provider, small, large):
    for model in (small, large):
        edit(model, base_url=provider.url)
        provider.script(model.name, streams(chunk(content="So "), gate := Gate(), chunk("stop", content=SECRET), DONE))
    web.refresh()
    chat = Chat(web.url, api.secret)
    stream = chat(SECRET, user="u1", stream=True, allow="large")
    assert erase(api) == 1
    gate.set()
    assert len(list(stream)) == 2
    outcome_of(chat.decision)
    assert not PromptText.objects.exists() and not ResponseText.objects.exists()


def test_what_waited_in_another_machines_spool_is_erased_as_it_arrives(api, task, tmp_path):
    asks = [Ask(SECRET, 10, [True, True], user=user) for user in ("u1", "u2")]
    decided = decide(load_config_cache().live[task.slug], asks, now=clock.now(), rng=np.random.default_rng(0))
    spool = Spool(tmp_path / "elsewhere", max_bytes=2**20)
    spool.append([record for each in decided for record in each.records])
    assert erase(api) == 0
    spool.drain(write_spooled)
    assert PromptText.objects.get().decision.user == "u2"
    assert bytes(Decision.objects.get(user="u1").word_counts) == b""


@pytest.mark.skipif(connection.vendor != "sqlite", reason="these are the embedded store's files")
def test_erased_text_is_in_none_of_the_stores_files(api, web):
    web.refresh()
    store = Path(connection.settings_dict["NAME"])

    def readable():
        # Another process reads them: closing a file here would drop this process's locks on it.
        return subprocess.run(["grep", "-qaF", SECRET, *store.parent.glob(f"{store.name}*")]).returncode == 0

    api.post("/api/v1/route", json={"task": "support", "prompt": f"{SECRET} " * 500, "user": "u1"})
    assert readable()
    erase(api)
    assert not readable()
