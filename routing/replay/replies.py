"""Results with a line for each reply, joined into a record for each prompt."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from routing.replay.bad_lines import BadLines
from routing.replay.fields import PROMPT_FIELDS, Row, read_outcome
from routing.replay.records import RecordedReply, TraceLine, folded


class Reply(NamedTuple):
    line: int
    model: str
    outcome: RecordedReply
    asked: Row  # The prompt's fields that are filled in.

    @property
    def task(self) -> str:
        return folded(str(self.asked.get("task", "")))

    @property
    def text(self) -> str:
        return json.dumps(self.asked["messages"]) if "messages" in self.asked else str(self.asked.get("prompt", ""))


def read_reply(row: Row, line: int, decimal_mark: str = ".") -> Reply:
    model = row.get("model")
    if not isinstance(model, str) or not model.strip():
        raise ValueError(f"model: should be a name, not {model!r:.60}" if model else "model: is empty")
    return Reply(line, model.strip(), read_outcome(row, decimal_mark), prompt_fields(row))


def prompt_fields(row: Row) -> Row:
    asked = {name: row[name] for name in PROMPT_FIELDS if row.get(name) not in (None, "")}
    if isinstance(asked.get("prompt"), list):
        asked["messages"] = asked.pop("prompt")
    if asked.get("question") == asked.get("prompt"):
        asked.pop("question", None)
    return asked


def join_replies(replies: Sequence[Reply], bad: BadLines) -> list[TraceLine]:
    """Replies that share an id become one record. Without ids, each model's nth reply to a prompt does."""
    ids = [(reply.task, str(reply.asked["id"])) for reply in replies if "id" in reply.asked]
    ids_are_shared = len(set(ids)) < len(ids)  # Otherwise they name replies, not prompts.
    times_asked: Counter[tuple[str, str, str]] = Counter()
    records: dict[tuple[str, str, int], tuple[Reply, TraceLine]] = {}
    for reply in replies:
        task, text = reply.task, reply.text
        if ids_are_shared and "id" in reply.asked:
            key = (task, str(reply.asked["id"]), 0)
        else:
            times_asked[task, text, reply.model] += 1
            key = (task, text, times_asked[task, text, reply.model])
        try:
            if key not in records:
                records[key] = reply, _start_record(reply)
            _add_reply(reply, *records[key])
        except ValueError as error:
            bad.add(reply.line, error)
    joined = [record for _, record in records.values()]
    _drop_reference_answers(joined)
    return joined


def _start_record(reply: Reply) -> TraceLine:
    return TraceLine(line=reply.line, outcomes={}, **reply.asked)


def _add_reply(reply: Reply, first: Reply, record: TraceLine) -> None:
    if reply.text not in ("", first.text):
        raise ValueError(f'the id "{record.id}" has another prompt on line {record.line}; give each prompt one id')
    if reply.model in record.outcomes:
        raise ValueError(f'a second row for "{reply.model}" and the prompt of line {record.line}; give it its own id')
    record.outcomes[reply.model] = reply.outcome
    if record.input_tokens is None and reply.outcome.input_tokens is not None:
        record.input_tokens = reply.outcome.input_tokens


def _drop_reference_answers(records: Sequence[TraceLine]) -> None:
    """An `answer` on which models never differ is the data set's correct answer, and not what they replied."""
    by_prompt = [list(record.outcomes.values()) for record in records]
    if all(outcome.answer == outcomes[0].answer for outcomes in by_prompt for outcome in outcomes):
        for outcomes in by_prompt:
            for outcome in outcomes:
                outcome.answer = None
