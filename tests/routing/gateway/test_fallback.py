import logging
from concurrent.futures import ThreadPoolExecutor, wait

import openai
import pytest
from django.apps import apps

from feedback.models import Settlement
from feedback.settling.settle import settle
from routing.engine.costs import Tokens
from routing.log.database_threads import StoreUnavailable
from routing.log.records import write_records
from routing.log.spool import Spool, SpoolFull
from routing.models import Decision, Unlogged
from routing.upstream import circuit_breaker
from routing.upstream.failures import Fault, failure_from
from tests.support.chat import outcome_of, text_in
from tests.support.making import edit
from tests.support.processes import free_port
from tests.support.provider import CUT, DONE, Gate, after, chunk, envelope, fails, says, sends, streams
from tests.support.waiting import eventually

OPENING = chunk(role="assistant", content="")
OVERLOADED = {"error": {"message": "Overloaded", "type": "server_error"}}
OVERFLOW = {"error": {"code": 500, "message": "Context size has been exceeded.", "type": "server_error"}}


@pytest.fixture
def never_rests(monkeypatch):
    monkeypatch.setattr(circuit_breaker, "FAILURES_BEFORE_REST", 1000)


@pytest.mark.parametrize(
    ("status", "body", "fault"),
    [
        (400, {"error": {"message": "temperature is too high"}}, Fault.REFUSED),
        (422, {"detail": [{"msg": "field required"}]}, Fault.REFUSED),
        (200, {"error": {"message": "Bad schema", "type": "invalid_request_error"}}, Fault.REFUSED),
        (400, {"error": {"message": "Too long", "code": "context_length_exceeded"}}, Fault.TOO_LONG),
        (400, {"object": "error", "message": "This model's maximum context length is 8"}, Fault.TOO_LONG),
        (400, {"error": {"message": "No", "code": "unsupported_parameter"}}, Fault.REFUSED),
        (400, {"error": "this model does not support tools"}, Fault.REFUSED),
        (400, [{"error": {"code": 400, "message": "API key not valid."}}], Fault.REFUSED),
        (401, None, Fault.MISCONFIGURED),
        (404, None, Fault.MISCONFIGURED),
        (307, None, Fault.MISCONFIGURED),
        (429, {"error": {"message": "Too many tokens for your context window quota"}}, Fault.RATE_LIMITED),
        (200, {"error": {"code": 429}}, Fault.RATE_LIMITED),
        (408, None, Fault.TIMEOUT),
        (529, OVERLOADED, Fault.BROKEN),
        (200, OVERLOADED, Fault.BROKEN),
    ],
)
def test_each_error_has_its_class_and_openais_shape(status, body, fault):
    failure = failure_from(status, body)
    assert failure.fault is fault
    assert failure.error.keys() >= {"message", "type", "param", "code"}
    assert isinstance(failure.error["message"], str)


def test_failures_fall_back_and_count_against_the_model(chat, provider, small, large, never_rests):
    for failure in (fails(429), fails(500), fails(401), sends("<html>", 502), sends("<html>"), sends(OVERLOADED)):
        provider.script("small", failure)
        assert (chat().choices[0].message.content, chat.served_by) == ("Hello there", "large")
        assert (chat.outcome.failed, chat.outcome.failed_models) == (False, [small.pk])
        assert (chat.outcome.model, chat.outcome.cost_usd) == (large, large.prices.usd(Tokens(100, 10)))


def test_a_stream_falls_back_until_its_first_real_content(chat, provider, never_rests):
    for steps in ([OPENING, OVERLOADED], [OPENING, {"error": {"code": 429}}], [OPENING, CUT], [OPENING, DONE], []):
        provider.script("small", streams(*steps))
        chunks = list(chat(stream=True))
        assert (text_in(chunks), chat.served_by) == ("Hello there", "large")
        assert sum(bool(each.choices[0].delta.role) for each in chunks) == 1


def test_silence_and_a_closed_port_fall_back(chat, provider, small, never_rests):
    chat.edit(small, timeout_s=0.05)
    provider.script("small", after(Gate()), streams(OPENING, b": thinking\n\n", Gate()))
    assert (chat().choices[0].message.content, chat.served_by) == ("Hello there", "large")
    assert (text_in(chat(stream=True)), chat.served_by) == ("Hello there", "large")
    eventually(lambda: all(call.hung_up for call in provider.calls if call.model == "small"))
    chat.edit(small, base_url=f"http://127.0.0.1:{free_port()}/v1", timeout_s=30)
    chat()
    assert chat.served_by == "large"


def test_a_stream_that_breaks_after_content_ends_in_an_error(chat, provider, small, never_rests):
    for ending in ([CUT], [], [OVERLOADED], [b"data: {broken\n\n"], [chunk("error")]):
        provider.script("small", streams(OPENING, chunk(content="Half an"), gate := Gate(), *ending))
        stream = chat(stream=True)
        gate.set()
        with pytest.raises(openai.APIError, match="small"):
            text_in(stream)
        assert (chat.outcome.failed, chat.outcome.failed_models) == (True, [small.pk])
    assert chat.outcome.cost_usd > 0


def test_a_clients_mistake_comes_back_and_counts_against_nobody(chat, provider):
    provider.usual["small"] = fails(400, "temperature is too high", code="out_of_range", param="temperature")
    provider.usual["large"] = fails(400, "Bad temperature")
    for stream in (False, True, False, True):
        with pytest.raises(openai.BadRequestError) as refused:
            chat(stream=stream)
    assert refused.value.body == {
        "message": "temperature is too high",
        "type": "invalid_request_error",
        "param": "temperature",
        "code": "out_of_range",
    }
    outcome_of(refused.value.request_id)
    settle()
    assert provider.models_called == ["small", "large"] * 4
    assert not any(each.answered or each.failed or each.failed_models for each in Settlement.objects.all())
    assert sum(each.cost_usd for each in Settlement.objects.all()) == 0


def test_the_sdks_retries_do_not_multiply_ours(chat, provider):
    provider.usual.update(small=fails(500), large=fails(503, "Down for repairs"))
    with pytest.raises(openai.InternalServerError, match="large: HTTP 503: Down for repairs") as failed:
        chat(retries=2)
    assert provider.models_called == ["small", "large"]
    assert outcome_of(failed.value.request_id).failed


def test_a_rate_limit_everywhere_says_when_to_retry(chat, provider):
    provider.usual.update(small=fails(429, retry_after="7"), large=fails(429))
    with pytest.raises(openai.RateLimitError) as limited:
        chat()
    assert limited.value.response.headers["Retry-After"] == "7"


def test_a_failing_model_is_rested_and_then_probed(chat, provider, web, small, monkeypatch):
    monkeypatch.setattr(circuit_breaker, "FIRST_REST_S", 60)
    provider.script("small", *[fails(500)] * 4)
    for _ in range(5):
        chat()
    assert provider.models_called.count("small") == 3
    assert Decision.objects.get(pk=chat.decision).model.name == "large"
    for expected in ("large", "small"):  # The first probe fails, and the second ends the rest.
        web.state["endpoints"].of(small)[0].breaker.until = 0
        for _ in range(2):
            chat()
            assert chat.served_by == expected
    assert provider.models_called.count("small") == 6


def test_only_one_call_probes_and_each_failed_probe_doubles_the_rest():
    model = circuit_breaker.CircuitBreaker()
    assert [model.failed() for _ in range(4)] == [False, False, True, False]
    model.until = 0
    model.calling()
    assert model.resting
    model.failed()
    assert model.rest_s == 2 * circuit_breaker.FIRST_REST_S


def test_an_overflow_in_any_of_llama_cpps_forms_moves_on_and_blames_nobody(chat, provider):
    as_event = b'error: {"code": 400, "message": "the request exceeds the available context size"}\n\n'
    for overflow in (sends(OVERFLOW, 400), sends(OVERFLOW, 500), streams(OPENING, OVERFLOW), streams(as_event)):
        provider.script("small", overflow)
        assert (text_in(chat(stream=True)), chat.served_by, chat.outcome.failed_models) == ("Hello there", "large", [])
    provider.usual.update(small=sends(OVERFLOW, 500), large=sends(OVERFLOW, 500))
    with pytest.raises(openai.BadRequestError) as refused:
        chat()
    assert refused.value.code == "context_length_exceeded"


def test_a_redirect_is_not_followed(chat, provider):
    provider.script("small", sends("", 307, location=f"{provider.url}/chat/completions"))
    chat()
    assert provider.models_called == ["small", "large"]


def test_no_key_reaches_the_other_side_a_log_or_a_row(chat, api, provider, task, small, large, monkeypatch, caplog):
    theirs = "sk-marker-0123456789abcdef"
    monkeypatch.setenv("MARKER_KEY", theirs)
    caplog.set_level(logging.DEBUG, "routing")
    for model in (small, large):
        edit(model, api_key_env="MARKER_KEY")
    chat.edit(task, store_text="all")  # And waits until the server has these edits.
    leaks = [fails(status, f"Bad key {theirs}", x_echo=theirs) for status in (400, 500, 500, 500)]
    leaks += [fails(401, f"Bad key {theirs[:12]}***"), says(None, echo=theirs, calls=[{"id": theirs}])]
    leaks += [streams(chunk(content=theirs), {"error": {"message": theirs}}), sends(envelope([], echo=theirs))]
    seen = []
    for leak in leaks:
        provider.usual.update(small=leak, large=leak)
        for stream in (False, True):
            body = {"model": "support", "messages": [{"role": "user", "content": "Hi"}], "stream": stream}
            reply = api.post("/v1/chat/completions", json=body, headers={"api-key": api.secret})
            seen += [reply.text, reply.headers]
    outcome_of(reply.headers["x-request-id"])
    seen += [caplog.text, *(list(model._base_manager.values()) for model in apps.get_models())]
    assert theirs[:12] not in repr(seen)
    assert api.secret not in repr(seen) + repr(provider.calls)
    assert {call.headers["Authorization"] for call in provider.calls} == {f"Bearer {theirs}"}


def test_with_database_and_disk_both_out_the_safe_model_answers(unpinned, monkeypatch):
    def raising(error):
        def work(*arguments):
            raise error

        return work

    unpinned()
    assert unpinned.outcome
    monkeypatch.setattr("routing.log.writer.write_records", raising(StoreUnavailable()))
    monkeypatch.setattr(Spool, "append", raising(SpoolFull()))
    unpinned()  # It is on its way to a model by the time that its commit fails.
    for stream in (False, True):
        list(unpinned(stream=stream))
        assert unpinned.served_by == "large"
    assert Decision.objects.count() == 1
    eventually(lambda: sum(Unlogged.objects.values_list("requests", flat=True)) == 3)


def test_no_reply_leaves_before_its_decision_is_committed(chat, provider, monkeypatch):
    def slow_write(records):
        gate.wait(60)
        write_records(records)

    gate = Gate()
    monkeypatch.setattr("routing.log.writer.COMMIT_TIMEOUT_S", 60)
    monkeypatch.setattr("routing.log.writer.write_records", slow_write)
    with ThreadPoolExecutor(2) as threads:
        replies = [threads.submit(chat, stream=stream) for stream in (False, True)]
        eventually(lambda: len(provider.calls) == 2)
        assert not wait(replies, timeout=0.1).done
        gate.set()
    assert Decision.objects.count() == 2
