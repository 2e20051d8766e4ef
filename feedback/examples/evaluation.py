"""An evaluation's work: which replies and verdicts it has already, what the rest should cost, and its results."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from statistics import fmean
from typing import Any

from django.db import transaction

from feedback.examples.importing import import_records
from feedback.examples.prompts import Prompt
from feedback.judge.worst_case import most_scoring_usd, most_usd
from feedback.models import PaidReply
from routing import clock
from routing.config.input_files import InputError
from routing.engine.costs import JudgePrice, Tokens
from routing.engine_inputs import pool_of
from routing.formatting import usd
from routing.models import LanguageModel, StoreText, Task
from routing.prompts.answers import final_answer
from routing.replay.records import TraceLine
from routing.verdicts.questions import Material, question_for

DEFAULT_CAP_USD = 5.0
DEFAULT_MAX_TOKENS = 4096
MOST_MAX_TOKENS = 1_000_000
MAX_ANSWER_CHARS = 200  # Longer replies are seldom the same, and would stand in the results twice.
USUAL_REPLY_TOKENS = 400  # Assumed for a model until it has answered.
JUDGED_FIELDS = ("satisfied", "judge_digest", "text")


@dataclass(frozen=True)
class Quote:
    """What is still to be paid for."""

    replies: int
    verdicts: int
    replies_usd: float
    verdicts_usd: float
    largest_usd: float  # The most that one reply and its verdict can cost.

    @property
    def usd(self) -> float:
        return self.replies_usd + self.verdicts_usd

    def check_cap(self, cap_usd: float) -> None:
        """Raises InputError if a run under this cap is not expected to finish."""
        if self.usd > cap_usd:
            raise InputError(f"The estimate of {usd(self.usd)} is above the cap. Raise it, or use fewer prompts.")
        if self.largest_usd > cap_usd:
            raise InputError(
                f"One reply and its verdict can cost {usd(self.largest_usd)} at worst. Raise the cap above that."
            )

    def __str__(self) -> str:
        return (
            f"About {usd(self.usd)}: {usd(self.replies_usd)} for {self.replies:,} replies, "
            f"and {usd(self.verdicts_usd)} for up to {self.verdicts:,} verdicts."
        )


class Evaluation:
    def __init__(self, task: Task, prompts: Sequence[Prompt], max_tokens: int = DEFAULT_MAX_TOKENS) -> None:
        """Raises InputError if the task cannot be evaluated."""
        self.task, self.prompts, self.max_tokens = task, prompts, max_tokens
        self.judge = judge = _judge_of(task)
        self.pool = [model for model in pool_of(task) if model.base_url]
        self.uncallable = [model.name for model in pool_of(task) if not model.base_url]
        if not self.pool:
            raise InputError(f'No model of the task "{task}" is switched on and has a base_url to call.')
        self._judge_digest = sha256(
            repr((judge.engine_key, task.judge_revision, task.judge_rubric)).encode()
        ).hexdigest()
        self._replies: dict[tuple[str, int], PaidReply] = {}
        for model in self.pool:
            for reply in PaidReply.objects.filter(task=task, model=model, model_revision=model.revision):
                if reply.judge_digest != self._judge_digest:
                    reply.satisfied = None
                had_room = reply.cut_at is None or reply.cut_at >= max_tokens
                if had_room and (reply.satisfied is not None or reply.text is not None):
                    self._replies[reply.prompt_digest, model.pk] = reply

    @property
    def size(self) -> int:
        return len(self.prompts) * len(self.pool)

    def replies_to(self, prompt: Prompt) -> dict[LanguageModel, PaidReply]:
        return {model: reply for model in self.pool if (reply := self._replies.get((prompt.digest, model.pk)))}

    def scored(self, prompt: Prompt) -> dict[LanguageModel, PaidReply]:
        return {model: reply for model, reply in self.replies_to(prompt).items() if reply.satisfied is not None}

    def count_scored(self) -> int:
        return sum(len(self.scored(prompt)) for prompt in self.prompts)

    def keep_reply(self, prompt: Prompt, model: LanguageModel, text: str, tokens: Tokens, *, cut: bool) -> None:
        self._replies[prompt.digest, model.pk], _ = PaidReply.objects.update_or_create(
            task=self.task,
            model=model,
            prompt_digest=prompt.digest,
            defaults={
                "model_revision": model.revision,
                "created_at": clock.now(),
                "text": text,
                "cut_at": self.max_tokens if cut else None,
                "input_tokens": tokens.input,
                "output_tokens": tokens.output,
                "cached_tokens": tokens.cached,
                "cache_write_tokens": tokens.written,
                "satisfied": None,
            },
        )

    def keep_verdict(self, replies: Sequence[PaidReply], satisfied: bool) -> None:
        with transaction.atomic():
            for reply in replies:
                reply.satisfied, reply.judge_digest = satisfied, self._judge_digest
                if self.task.store_text == StoreText.NONE:
                    reply.text = None
                PaidReply.objects.filter(pk=reply.pk).update(**{name: getattr(reply, name) for name in JUDGED_FIELDS})

    def quote(self) -> Quote:
        judge = JudgePrice(0, self.judge.input_usd_per_mtok, self.judge.output_usd_per_mtok)
        replies, verdicts, dearest = [], [], (0.0, Material([], "", ""))
        for model in self.pool:
            lengths = [reply.output_tokens for reply in self._replies.values() if reply.model_id == model.pk]
            usual = min(fmean(lengths or [USUAL_REPLY_TOKENS]), self.max_tokens)
            for prompt in self.prompts:
                sent, reply = prompt.request.input_tokens, self._replies.get((prompt.digest, model.pk))
                if reply is None:
                    replies.append(model.prices.usd(Tokens(sent, usual)))
                    if (most := most_usd(model.prices, sent, self.max_tokens)) > dearest[0]:
                        dearest = most, Material(prompt.request.messages, "", "")
                if reply is None or reply.satisfied is None:
                    verdicts.append(judge.usd(sent + usual))
        question = question_for(self.task, self.judge, dearest[1], self.judge.context_tokens) if verdicts else None
        largest = dearest[0] + most_scoring_usd(self.judge.prices, question, self.max_tokens if replies else 0)
        return Quote(len(replies), len(verdicts), sum(replies), sum(verdicts), largest)

    def results(self) -> list[dict[str, Any]]:
        """A trace's line for each prompt that has a score."""
        return [
            {
                "messages": prompt.messages,
                "model_labelled_by": self.judge.name,
                "outcomes": {model.name: _outcome(reply, self.task) for model, reply in scored.items()},
            }
            for prompt in self.prompts
            if (scored := self.scored(prompt))
        ]

    def store_examples(self) -> list[str]:
        """Returns what there is to say of them."""
        records = [TraceLine(line=number, **line) for number, line in enumerate(self.results(), start=1)]
        if not records:
            return ["No reply was scored, so no example was stored."]
        notes = import_records(self.task, records, source="the evaluation").notes
        if cut := sum(reply.cut_at is not None for each in self.prompts for reply in self.scored(each).values()):
            notes.append(f"Replies cut off at {self.max_tokens:,} tokens, and judged as they stood: {cut:,}.")
        return notes


def _judge_of(task: Task) -> LanguageModel:
    if (judge := task.judge_model) is None:
        raise InputError(f'The task "{task}" has no judge to score the replies. Give it one, or import scored results.')
    if not (judge.available and judge.base_url):
        raise InputError(f'The judge "{judge}" must be switched on and have a base_url to call.')
    return judge


def _outcome(reply: PaidReply, task: Task) -> dict[str, Any]:
    counts = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")
    outcome: dict[str, Any] = {"score": int(bool(reply.satisfied))}
    outcome |= {name: round(getattr(reply, name)) for name in counts}
    if reply.text is None:
        return outcome
    answer = final_answer(reply.text, task.answer_pattern)
    return outcome | {"response": reply.text} | ({"answer": answer} if len(answer) <= MAX_ANSWER_CHARS else {})
