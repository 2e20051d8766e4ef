"""A trace: recorded prompts, and how well and at what length each model answered them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from routing.config.input_files import InputError, open_text, suggest
from routing.engine.arrays import Floats, Ints
from routing.engine.costs import PriceTable
from routing.engine.inputs import PoolModel
from routing.prompts.messages import continued_reply, transcript
from routing.prompts.question import QuestionReader
from routing.prompts.tokens import measure
from routing.replay.json_files import is_json, read_json
from routing.replay.model_names import under_pool_names
from routing.replay.records import TraceLine, folded
from routing.replay.refused_files import refuse_archive
from routing.replay.spreadsheet import read_spreadsheet


@dataclass(frozen=True, eq=False)
class Trace:
    """A row is a turn: the requests of one tool loop, or else one request. Its score is that of its answer."""

    prompts: Sequence[str]  # What the predictor reads.
    topics: Sequence[str]  # "" where the trace names none
    models: tuple[str, ...]
    scores: Floats  # [turn, model]: the chance that the user is satisfied
    repeated: Floats  # [turn]: as in the engine's `Requests`
    starts: Ints  # [turn]: where its requests begin in what follows
    ids: Sequence[str | int]  # [request]
    estimated_tokens: Floats  # [request]
    tokens: Floats  # [4, request, model], in the order of `Tokens`
    same_as: Ints | None = None  # [turn, model]: models with the same number here gave the same answer.
    answers: Sequence[Sequence[Any]] = ()  # [turn][model]: None where none was recorded.
    confidence: Floats | None = None  # [turn, model], NaN where none was recorded.
    left_out: int = 0  # The file's prompts that belong to other tasks.
    unscored: int = 0  # The prompts left out because a model's call, or its grading, failed.

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def ends(self) -> Ints:
        return np.append(self.starts[1:], len(self.ids))

    @cached_property
    def input_tokens(self) -> Floats:
        """Of each turn's first request."""
        return self.estimated_tokens[self.starts]

    def by_turn(self, by_request: Floats) -> Floats:
        return np.asarray(np.add.reduceat(by_request, self.starts))

    def cost(self, pool: Sequence[PoolModel]) -> Floats:
        """[turn, model], in USD."""
        return self.by_turn(PriceTable([model.prices for model in pool]).usd(*self.tokens))

    def with_models(self, models: Sequence[int]) -> Trace:
        names = tuple(self.models[model] for model in models)
        columns = {name: getattr(self, name) for name in ("scores", "tokens", "same_as", "confidence")}
        kept: dict[str, Any] = {name: each[..., models] for name, each in columns.items() if each is not None}
        return replace(self, models=names, answers=[[each[at] for at in models] for each in self.answers], **kept)


def read_records(path: str | Path) -> list[TraceLine]:
    """A file of results in any of the formats that are read."""
    try:
        with open_text(path) as text:
            lines = text.readlines()
    except InputError:
        refuse_archive(path)
        raise
    try:
        records = read_json(lines) if is_json(lines, Path(path).name) else read_spreadsheet(lines)
    except InputError as error:
        raise InputError(*(f"{path}: {problem}" for problem in error.problems)) from error
    if not records:
        raise InputError(f"{path}: holds no prompts")
    return records


def tasks_in(records: Sequence[TraceLine]) -> list[str]:
    return sorted({folded(task) for task in {record.task for record in records} if task})


def trace_of(
    records: Sequence[TraceLine],
    models: Sequence[str],
    task: str | None,
    *,
    source: str | Path,
    complete: bool = True,
    aliases: Mapping[str, str] | None = None,
) -> Trace:
    """Unless `complete`, a prompt may lack some models: their scores and tokens are NaN.

    `aliases` maps another name that the file may use, such as the upstream one, to the model's.
    """
    kept = [record for record in records if not task or not record.task or folded(record.task) == folded(task)]
    if not kept:
        raise InputError(f'{source}: no prompt belongs to the task "{task}" ({suggest(task or "", tasks_in(records))})')
    kept = under_pool_names(kept, models, aliases or {}, source=source)
    wanted = set(models)
    usable = [record for record in kept if not complete or wanted.isdisjoint(record.unscored_models)]
    problems = (_absent_models(kept, models) or _gaps(usable, models)) if complete else _no_outcomes(kept, models)
    if problems:
        raise InputError(*(f"{source}: {problem}" for problem in problems))
    turns, reader = _turns(usable), QuestionReader()
    requests = [record for turn in turns for record in turn]
    sizes = {id(record): measure(record.conversation) for record in requests}
    estimated = [sizes[id(each)][0] if each.input_tokens is None else each.input_tokens for each in requests]
    tokens = [
        [_tokens(record, model, estimate, source) for model in models]
        for record, estimate in zip(requests, estimated, strict=True)
    ]
    answers = [[getattr(turn[-1].outcomes.get(model), "answer", None) for model in models] for turn in turns]
    return Trace(
        prompts=[first.question or reader.read(first.conversation)[1] for first, *_ in turns],
        topics=[turn[-1].topic or "" for turn in turns],
        models=tuple(models),
        scores=np.array([[_score(turn[-1], model) for model in models] for turn in turns]),
        repeated=np.array([sizes[id(first)][1] for first, *_ in turns]),
        starts=np.cumsum([0, *map(len, turns[:-1])]),
        ids=[record.line if record.id is None else record.id for record in requests],
        estimated_tokens=np.array(estimated, dtype=np.float64),
        tokens=np.array(tokens, dtype=np.float64).transpose(2, 0, 1),
        answers=answers,
        same_as=np.array([_same_as(each) for each in answers]),
        confidence=np.array([[_confidence(turn[-1], model) for model in models] for turn in turns], np.float64),
        left_out=len(records) - len(kept),
        unscored=len(kept) - len(usable),
    )


def _turns(records: Sequence[TraceLine]) -> list[list[TraceLine]]:
    """A line that brings the results of tool calls joins the line whose messages it continues."""
    if not any(record.messages for record in records):
        return [[record] for record in records]
    turns: list[list[TraceLine]] = []
    unfinished: dict[int, list[list[TraceLine]]] = defaultdict(list)
    for record in sorted(records, key=lambda record: len(record.conversation)):
        reply = continued_reply(record.conversation)
        waiting = None if reply is None else unfinished.get(hash(transcript(record.conversation[:reply])))
        turn = waiting.pop(0) if waiting else []
        if not turn:
            turns.append(turn)
        turn.append(record)
        unfinished[hash(transcript(record.conversation))].append(turn)
    return sorted(turns, key=lambda turn: turn[0].line)


def _same_as(answers: Sequence[Any]) -> list[int]:
    return [at if answer in (None, "") else answers.index(answer) for at, answer in enumerate(answers)]


def _score(record: TraceLine, model: str) -> float:
    return record.outcomes[model].score if model in record.outcomes else np.nan


def _confidence(record: TraceLine, model: str) -> float | None:
    return record.outcomes[model].confidence if model in record.outcomes else None


def _tokens(record: TraceLine, model: str, estimate: float, source: str | Path) -> tuple[float, ...]:
    if (reply := record.outcomes.get(model)) is None:
        return (np.nan,) * 4
    sent = estimate if reply.input_tokens is None else reply.input_tokens
    if reply.cached_tokens + reply.cache_write_tokens > sent:
        raise InputError(
            f'{source}: line {record.line}: the cached and cache-write tokens of "{model}" are parts of input_tokens, '
            f"so together they cannot be more than {sent:,.0f}"
        )
    return sent, reply.output_tokens, reply.cached_tokens, reply.cache_write_tokens


def _absent_models(records: Sequence[TraceLine], models: Sequence[str]) -> list[str]:
    recorded = sorted({model for record in records for model in record.outcomes})
    causes = {model: "every call or its grading failed" for record in records for model in record.unscored_models}
    return [
        f'no outcomes for "{model}" ({causes.get(model) or suggest(model, recorded)})'
        for model in models
        if model not in recorded
    ]


def _gaps(records: Sequence[TraceLine], models: Sequence[str]) -> list[str]:
    if not records:
        return ["on every prompt a model's call or its grading failed"]
    problems = []
    for model in models:
        if lacking := [record for record in records if model not in record.outcomes]:
            first, others = lacking[0], f", like {len(lacking) - 1:,} more" if lacking[1:] else ""
            text = first.conversation[-1].text
            problems.append(f'line {first.line}: this prompt has no outcome for "{model}"{others}: {text[:60]!r}')
    return problems


def _no_outcomes(records: Sequence[TraceLine], models: Sequence[str]) -> list[str]:
    recorded = {model for record in records for model in record.outcomes}
    if recorded.isdisjoint(models):
        return [f"has outcomes for {', '.join(sorted(recorded)) or 'no model'}, and none for {', '.join(models)}"]
    return []
