from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from routing.models import Decision
from tests.support.chat import TOOLS, user
from tests.support.provider import Gate, after, fails
from tests.support.waiting import eventually

ASKING = {
    "supports_tools": {"tools": TOOLS},
    "supports_images": {"messages": [user([{"type": "image_url", "image_url": {"url": "data:,"}}])]},
    "supports_structured_output": {"response_format": {"type": "json_object"}},
}


def candidates(chat):
    return len(Decision.objects.get(pk=chat.decision).candidates)


def test_a_model_without_the_ability_is_no_candidate(chat, small, large):
    chat.edit(small, **dict.fromkeys(ASKING, False))
    for fields in ASKING.values():
        chat(**fields)
        assert (chat.served_by, candidates(chat)) == ("large", 1)
    chat.edit(large, supports_tools=False)
    with pytest.raises(openai.BadRequestError, match="supports tools"):
        chat(tools=TOOLS)


def test_a_long_chat_never_goes_to_a_small_context(unpinned, provider, small, large):
    unpinned.edit(small, context_tokens=1000)
    for fields in ({"messages": "word " * 1000}, {"max_tokens": 2000}, {"tools": TOOLS * 50}):
        unpinned(**fields)
        assert (unpinned.served_by, candidates(unpinned)) == ("large", 1)
    unpinned.edit(large, context_tokens=1100)
    unpinned(max_tokens=2000)
    with pytest.raises(openai.BadRequestError) as refused:
        unpinned("word " * 1000)
    assert refused.value.code == "context_length_exceeded"


def test_an_allow_list_binds_the_choice_and_the_fallback(chat, provider, large):
    provider.script("large", fails(500))
    with pytest.raises(openai.InternalServerError):
        chat(allow="large, another")
    assert (provider.models_called, Decision.objects.get().allow) == (["large"], [large.pk])
    with pytest.raises(openai.UnprocessableEntityError):
        chat(allow="")


def test_a_model_without_an_endpoint_is_no_candidate(chat, small, large):
    chat.edit(small, base_url="")
    chat()
    assert chat.served_by == "large"
    chat.edit(large, base_url="")
    with pytest.raises(openai.InternalServerError, match="base URL"):
        chat()


def test_a_full_model_is_passed_over(chat, provider, small, large):
    chat.edit(small, max_concurrency=2)
    chat.edit(large, max_concurrency=1)
    gate = Gate()
    provider.usual.update(small=after(gate), large=after(gate))
    with ThreadPoolExecutor(3) as threads:
        calls = [threads.submit(chat) for _ in range(3)]
        eventually(lambda: len(provider.calls) == 3)
        with pytest.raises(openai.RateLimitError, match="concurrency"):
            chat()
        gate.set()
    assert all(call.result() for call in calls)
    chat()
    assert sorted(provider.models_called) == ["large", "small", "small", "small"]
