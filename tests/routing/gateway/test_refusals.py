"""What an endpoint's refusal, or its unusable reply, leads to, whatever its wording."""

import openai
import pytest

from feedback.alerts.job import watch
from feedback.models import Alert, AlertKind
from feedback.settling.settle import settle
from routing.engine.costs import Tokens
from routing.models import CallError, Decision, ResponseText
from routing.upstream.circuit_breaker import UNEXPLAINED_REFUSALS
from tests.support.chat import outcome_of, text_in
from tests.support.making import make_model, trust_every_model
from tests.support.protocols import ALL, ask, logged, served_by
from tests.support.provider import DONE, USAGE, Gate, chunk, envelope, fails, says, sends, streams, tool_call

CITY = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
FORMATS = {
    "chat": {"response_format": {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}},
    "responses": {"text": {"format": {"type": "json_schema", "name": "city", "schema": CITY}}},
    "messages": {"output_config": {"format": {"type": "json_schema", "schema": CITY}}},
}


def only_if(condition, refusal):
    async def reply(request, call):
        return await (refusal if condition(call.body) else says())(request, call)

    return reply


def ending(reason, content="Half"):
    return sends(envelope([{"message": {"content": content}, "finish_reason": reason}], usage=USAGE))


def failing_alert():
    settle()
    watch()
    return Alert.objects.filter(kind=AlertKind.CALLS_FAILING).first()


@pytest.fixture
def crowd(chat, provider, task):
    task.models.add(*(make_model(f"middle{number}", 1 + number / 10, base_url=provider.url) for number in range(6)))
    chat.edit(task)


@pytest.mark.parametrize("status", [400, 403])
def test_an_account_that_refuses_everything_rests_and_opens_an_alert(chat, provider, small, admin_client, status):
    provider.usual["small"] = fails(status, "Ausgabenlimit <erreicht>")
    for _ in range(8):
        chat()
        assert chat.served_by == "large"
    assert chat.outcome and provider.models_called.count("small") == 4  # The fourth is the plain question.
    alert = failing_alert()
    assert alert.model == small and "Ausgabenlimit" in alert.text
    for page in (f"/admin/routing/languagemodel/{small.pk}/change/", "/tasks/support/"):
        assert "Ausgabenlimit &lt;erreicht&gt;" in admin_client.get(page, follow=True).text


def test_any_refusal_that_another_model_answers_counts_and_is_shown(chat, provider, small):
    wrapped = {"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": "the real cause"}}}
    for refusal in (
        sends(wrapped, 400),
        sends({"detail": [{"msg": "Extra inputs"}]}, 422),
        fails(418, code="tool_use_failed"),
    ):
        provider.script("small", refusal, says())
        chat()
        assert (chat.served_by, chat.outcome.failed_models) == ("large", [small.pk])
        chat()
    assert "the real cause" in CallError.latest_of([small])[-1].message


def test_one_clients_parameter_does_not_take_the_model_from_others(chat, provider, small):
    provider.usual["small"] = only_if(lambda body: "store" in body, fails(400, "Champ inconnu"))
    outcomes = [chat(store=True) and chat.outcome for _ in range(7)]
    assert all(outcome.failed_models == [small.pk] for outcome in outcomes)
    assert [(call.model_id, call.purpose) for each in outcomes for call in each.further_calls] == [(small.pk, "check")]
    assert "Champ inconnu" in failing_alert().text
    chat()
    assert chat.served_by == "small"


@pytest.mark.parametrize(
    "flag",
    [
        fails(403, "We will not discuss: my secret diagnosis"),
        fails(400, code="content_filter"),
        sends({"error": {"code": 403, "message": "No", "metadata": {"flagged_input": "my secret diagnosis"}}}, 403),
    ],
)
def test_moderation_blames_nobody_and_the_prompt_is_not_kept(chat, provider, flag):
    provider.usual["small"] = only_if(lambda body: "secret" in str(body), flag)
    for number in range(5):
        chat(f"Explain my secret diagnosis {number}")
        assert (chat.served_by, chat.outcome.failed_models) == ("large", [])
    assert chat() and chat.served_by == "small"
    provider.usual["large"] = fails(403, "Nor will we")
    with pytest.raises(openai.APIStatusError) as refused:
        chat("Explain my secret diagnosis")
    assert refused.value.status_code in (400, 403) and "Nor will we" not in refused.value.message
    assert CallError.objects.exists() and "secret" not in repr(list(CallError.objects.values()))


def test_what_every_model_refuses_costs_three_calls_and_counts_against_nobody(chat, provider, crowd):
    provider.usual.default_factory = lambda: fails(400, "Another wording")
    provider.usual["small"] = fails(422, "The first refusal")
    for _ in range(4):
        with pytest.raises(openai.UnprocessableEntityError, match="The first refusal") as refused:
            chat()
        outcome = outcome_of(refused.value.request_id)
        assert (outcome.failed, outcome.failed_models, outcome.cost_usd) == (False, [], 0)
    assert (len(provider.calls), provider.models_called.count("small")) == (12, 4)


def test_a_pool_that_refuses_even_a_plain_question_is_failing(chat, provider, small, large):
    provider.usual.default_factory = lambda: fails(400, "This account has spent its budget")
    for _ in range(UNEXPLAINED_REFUSALS):
        with pytest.raises(openai.BadRequestError) as refused:
            chat()
    outcome = outcome_of(refused.value.request_id)
    assert (outcome.failed, outcome.failed_models) == (True, [small.pk, large.pk])
    assert small.errors.filter(lasting=True).exists()


def test_a_pinned_task_falls_to_the_safe_model_also_while_its_model_rests(chat, provider, task, crowd):
    trust_every_model(task)
    chat.edit(task)
    provider.usual["small"] = fails(500)
    for _ in range(12):
        chat()
    assert provider.models_called == ["small", "large"] * 3 + ["large"] * 9
    assert {(each.reason, each.probability) for each in Decision.objects.all()} == {("pinned", 1)}


def test_an_empty_or_broken_off_reply_is_replaced_and_still_paid_for(chat, provider, small, large):
    for unusable in (
        says(None),
        ending("stop", " \n"),
        ending("network_error"),
        ending("insufficient_system_resource"),
    ):
        provider.script("small", unusable, says())
        assert (chat().choices[0].message.content, chat.outcome.failed_models) == ("Hello there", [small.pk])
        assert chat.outcome.further_calls == [
            (small.pk, Tokens(100, 10), small.prices.usd(Tokens(100, 10)), "rejected")
        ]
        assert chat.outcome.cost_usd == large.prices.usd(Tokens(100, 10))
        chat()


def test_an_empty_stream_is_replaced_in_every_protocol(fluent, provider):
    for protocol in ALL:
        provider.script("small", says(None), says())
        assert [served_by(ask(fluent, protocol, stream=True)) for _ in range(2)] == ["large", "small"]


def test_a_reply_that_breaks_the_schema_is_replaced_or_else_delivered_as_it_is(fluent, provider, small, large):
    for protocol, shape in FORMATS.items():
        provider.script("small", says('{"name": 7}'), says("Oslo"), says('{"name": "Oslo"}'))
        provider.script("large", says('{"name": "Oslo"}'), says("Not JSON either"))
        replaced, hopeless, good = (ask(fluent, protocol, **shape) for _ in range(3))
        assert (served_by(replaced), logged(replaced).failed_models) == ("large", [small.pk])
        assert "Not JSON either" in hopeless.text and logged(hopeless).delivered
        assert [call.model_id for call in logged(hopeless).further_calls] == [small.pk]
        assert (served_by(good), logged(good).further_calls) == ("small", [])


def test_arguments_that_are_not_json_are_a_failure_unless_the_request_has_acted_or_streams(fluent, provider):
    provider.usual["small"] = says(None, calls=[tool_call("c1", arguments='{"city": Oslo')])
    assert [served_by(ask(fluent, protocol)) for protocol in ("chat", "responses")] == ["large", "large"]
    assert served_by(ask(fluent, "responses", tools=[{"type": "web_search"}])) == "small"
    assert served_by(ask(fluent, "chat", stream=True)) == "small"


def test_typed_blocks_are_stored_and_usage_in_a_choice_is_billed(chat, provider, task):
    chat.edit(task, store_text="all")
    blocks = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hmm"}]}, {"type": "text", "text": "It is "}]
    last = envelope([{"index": 0, "delta": {}, "finish_reason": "stop", "usage": USAGE}])
    provider.script("small", streams(chunk(content=blocks), chunk(content="four"), last, DONE))
    list(chat(stream=True))
    assert (chat.outcome.tokens, chat.outcome.usage_estimated) == (Tokens(100, 10), False)
    assert ResponseText.objects.get().text == "It is four"


def test_a_silent_stream_is_kept_alive_and_can_still_fall_back(chat, api, provider, monkeypatch):
    monkeypatch.setattr("routing.gateway.line.KEEP_ALIVE_S", 0.05)
    body = {"model": "support", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
    for fallback, last_words in ((says(), "[DONE]"), (fails(500), "No model gave")):
        provider.script("small", streams(b": working\n\n", gate := Gate()))
        provider.script("large", fallback)
        with api.stream("POST", "/v1/chat/completions", json=body) as reply:
            lines = filter(None, reply.iter_lines())
            assert [next(lines), next(lines)] == [": keep-alive"] * 2
            gate.set()
            assert last_words in list(lines)[-1]


def test_the_other_name_for_the_length_limit_is_tried_and_remembered(chat, provider):
    provider.script("small", fails(400, "max_tokens is too large: 9000"))
    chat(max_tokens=9000)
    provider.usual["small"] = only_if(
        lambda body: "max_tokens" in body, fails(400, "Not for gpt-5", param="max_tokens")
    )
    assert [text_in(chat(max_tokens=5, stream=True)) for _ in range(2)] == ["Hello there"] * 2
    assert provider.models_called == ["small", "large", "small", "small", "small"]
    assert [call.body.get("max_completion_tokens") for call in provider.calls[2:]] == [None, 5, 5]
