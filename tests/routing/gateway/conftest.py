import pytest

from tests.support.chat import Chat
from tests.support.making import edit
from tests.support.protocols import ALL


@pytest.fixture
def unpinned(api, web, provider, small, large):
    for model in (small, large):
        edit(model, base_url=provider.url)
    web.refresh()
    chat = Chat(web.url, api.secret, web.refresh)
    yield chat
    chat.sdk.close()


@pytest.fixture
def chat(unpinned, task, small):
    """Every request goes to small first, and large is its fallback."""
    unpinned.edit(task, pinned_model=small)
    return unpinned


@pytest.fixture
def fluent(chat, api, small, large):
    """An HTTP client for a pool that speaks every protocol."""
    for model in (small, large):
        chat.edit(model, protocols=ALL)
    return api
