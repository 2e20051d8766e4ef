"""The results that `promptfoo eval -o results.json` writes."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from pydantic import AliasPath, BaseModel, Field

from routing.config.input_files import InputError
from routing.replay.bad_lines import BadLines
from routing.replay.fields import reply_tokens
from routing.replay.records import RecordedReply, Tokens, TraceLine

CALL_FAILED = 2  # As a failureReason; 1 is a failed assertion.


def _at(*path: str, default: Any = None) -> Any:
    return Field(default, validation_alias=AliasPath(*path))


class Usage(BaseModel):
    prompt: Tokens | None = None
    completion: Tokens | None = None
    total: Tokens | None = None
    reasoning: Tokens | None = _at("completionDetails", "reasoning")
    cache_read: Tokens | None = _at("completionDetails", "cacheReadInputTokens")
    cache_write: Tokens | None = _at("completionDetails", "cacheCreationInputTokens")


class Assertion(BaseModel):
    grader_failed: bool = _at("metadata", "graderError", default=False)


class Result(BaseModel):
    """One provider's reply to one prompt."""

    provider_id: str = _at("provider", "id", default=...)
    label: str | None = _at("provider", "label")
    prompt: str = _at("prompt", "raw", default=...)
    template: str | None = _at("prompt", "label")
    variables: Any = _at("vars")
    row: int = _at("testIdx", default=0)
    column: int = _at("promptIdx", default=0)
    success: bool
    failure_reason: int | None = _at("failureReason")
    reason: str | None = _at("gradingResult", "reason")
    assertions: list[Assertion] | None = _at("gradingResult", "componentResults")
    output: Any = _at("response", "output")
    usage: Usage | None = _at("response", "tokenUsage")

    @property
    def model(self) -> str:
        return self.label or self.provider_id

    @property
    def is_scored(self) -> bool:
        """promptfoo fails a reply when its call or its grader fails, and passes one that nothing checked."""
        call_failed = self.failure_reason == CALL_FAILED or (self.output is None and self.reason is None)
        grader_failed = any(assertion.grader_failed for assertion in self.assertions or ())
        return not call_failed and not grader_failed and self.reason != "No assertions"

    @property
    def outcome(self) -> RecordedReply:
        """The score is the verdict. promptfoo's own `score` is a mean over assertions, on any scale."""
        usage = self.usage or Usage()
        sent, written = usage.prompt or 0, usage.completion or 0
        if usage.reasoning and sent:  # Some providers count reasoning in the total alone.
            written = max(written, (usage.total or 0) - sent)
        cached = (usage.cache_read or 0, usage.cache_write or 0)
        cache_read, cache_write = cached if sum(cached) <= sent else (0, 0)
        return RecordedReply(
            score=float(self.success),
            output_tokens=written or reply_tokens(self.output or ""),  # A reply from promptfoo's cache has no counts.
            input_tokens=sent or None,
            cached_tokens=cache_read,
            cache_write_tokens=cache_write,
        )


def results_in(document: object) -> list[Any] | None:
    """None if the document is not promptfoo's."""
    match document:
        case {"results": {"results": list(results)}} | {"results": list(results), "stats": _}:
            return results
    return None


def is_result(value: object) -> bool:
    """Whether this is a line of promptfoo's JSON Lines output."""
    return isinstance(value, dict) and value.keys() >= {"provider", "promptIdx", "success"}


def read_promptfoo(numbered: Iterable[tuple[int, Any]], bad: BadLines) -> list[TraceLine]:
    """A record for each prompt as it was sent. Its `line` is its place among them."""
    results = []
    for number, value in numbered:
        try:
            results.append(Result.model_validate(value))
        except ValueError as error:
            bad.add(number, error)
    bad.raise_if_any()
    _check(results)
    by_prompt = defaultdict(list)
    for result in sorted(results, key=lambda result: (result.row, result.column)):
        by_prompt[result.prompt, json.dumps(result.variables, sort_keys=True)].append(result)
    return [_record(number, group) for number, group in enumerate(by_prompt.values(), start=1)]


def _check(results: Sequence[Result]) -> None:
    if results and not any(result.is_scored for result in results):
        raise InputError("promptfoo scored no reply: the tests have no assertions, or every call or grader failed")
    columns: dict[tuple[str, str | None, str], int] = {}
    for result in results:
        if result.prompt == "[prompt stripped]":
            raise InputError("promptfoo left the prompts out; export again without PROMPTFOO_STRIP_PROMPT_TEXT")
        if columns.setdefault((result.model, result.template, result.prompt), result.column) != result.column:
            raise InputError(f'two of promptfoo\'s providers are called "{result.model}"; give each its own label')


def _record(number: int, results: Sequence[Result]) -> TraceLine:
    repeats = defaultdict(list)
    for result in results:
        if result.is_scored:
            repeats[result.model].append(result.outcome)
    outcomes = {model: _mean(replies) for model, replies in repeats.items()}
    messages = _messages(results[0].prompt)
    return TraceLine(
        line=number,
        prompt=None if messages else results[0].prompt,
        messages=messages,
        outcomes=outcomes,
        unscored_models=tuple(sorted({result.model for result in results} - outcomes.keys())),
        provider_ids={result.label: result.provider_id for result in results if result.label},
    )


def _mean(replies: Sequence[RecordedReply]) -> RecordedReply:
    """Repeats tell more about one prompt. Counted as more prompts, they would make intervals too narrow."""
    if len(replies) == 1:
        return replies[0]
    counted = [reply for reply in replies if reply.input_tokens] or replies
    return RecordedReply(
        score=fmean(reply.score for reply in replies),
        output_tokens=fmean(reply.output_tokens for reply in counted),
        input_tokens=fmean(reply.input_tokens or 0 for reply in counted) or None,
        cached_tokens=int(fmean(reply.cached_tokens for reply in counted)),
        cache_write_tokens=int(fmean(reply.cache_write_tokens for reply in counted)),
    )


def _messages(prompt: str) -> list[dict[str, Any]] | None:
    """A chat prompt is stored as the text of its JSON array."""
    try:
        parsed = json.loads(prompt)
    except ValueError, RecursionError:
        return None
    is_chat = isinstance(parsed, list) and all(isinstance(each, dict) and "role" in each for each in parsed)
    return parsed if is_chat and parsed else None
