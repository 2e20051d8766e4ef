"""Stores scored replies as a task's examples."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import batched
from pathlib import Path

import numpy as np

from feedback.examples.files import MAX_FILE_MB, check_size, digest_of
from feedback.learning.job import retrain
from feedback.models import Example, Progress
from routing import clock
from routing.config.input_files import InputError
from routing.engine.training import EXAMPLE_ROWS
from routing.engine.words import WORD_FORMAT, count_words
from routing.models import LanguageModel, Task
from routing.replay.model_names import aliases_of, under_pool_names
from routing.replay.records import TraceLine
from routing.replay.trace import Trace, read_records, trace_of

MAX_PROMPTS = 100_000
BATCH = 1000  # Each is a transaction, so that a running service never waits long to write.
KEY = ("task", "prompt_digest", "model")


@dataclass(frozen=True)
class Imported:
    examples: int
    prompts: int
    replaced: int
    repeats: int
    other_tasks: int
    unscored: int
    skipped_models: list[str]

    @property
    def notes(self) -> list[str]:
        said = {
            f"Stored {self.examples:,} examples on {self.prompts:,} prompts.": True,
            f"{self.replaced:,} of them replaced an earlier score for the same prompt and model.": self.replaced,
            f"Repeated prompts, averaged with their first: {self.repeats:,}.": self.repeats,
            f"Prompts of other tasks, left out: {self.other_tasks:,}.": self.other_tasks,
            f"Replies whose call or grading failed, left out: {self.unscored:,}.": self.unscored,
            f"Not in the task's pool, and skipped: {', '.join(self.skipped_models):.500}.": self.skipped_models,
            f"The predictor learns from a random {EXAMPLE_ROWS:,} of them.": self.examples > EXAMPLE_ROWS,
        }
        return [note for note, applies in said.items() if applies]


def import_file(task: Task, path: str | Path, *, limit_mb: int = MAX_FILE_MB) -> Imported:
    """Raises InputError, and then has stored nothing."""
    check_size(path, limit_mb)
    records = read_records(path)
    if len(records) > MAX_PROMPTS:
        raise InputError(f"{path}: holds {len(records):,} prompts, and at most {MAX_PROMPTS:,} are read at once")
    return import_records(task, records, source=path)


def forget_examples(task: Task) -> int:
    forgotten, _ = Example.objects.filter(task=task).delete()
    retrain([task])
    return forgotten


def import_records(task: Task, records: Sequence[TraceLine], *, source: str | Path) -> Imported:
    model_labelled = any(record.model_labelled_by for record in records)
    pool = list(task.models.filter(retired=False))
    names = [model.name for model in pool]
    records = under_pool_names(
        records, names, aliases_of({model.name: model.upstream_name for model in pool}), source=source
    )
    skipped = sorted({name for record in records for name in record.outcomes}.difference(names))
    # A trace keeps no more of a record than its id, so the digest travels as that.
    records = [record.model_copy(update={"id": digest_of(record.conversation)}) for record in records]
    trace = trace_of(records, names, task.slug, source=source, complete=False)
    turns: dict[str, list[int]] = defaultdict(list)
    for turn in np.flatnonzero(~np.isnan(trace.scores).all(axis=1)).tolist():
        turns[str(trace.ids[trace.starts[turn]])].append(turn)
    stored = Example.objects.filter(task=task)
    before, written = stored.count(), _store(_examples(task, pool, trace, turns, model_labelled))
    retrain([task])
    return Imported(
        examples=written,
        prompts=len(turns),
        replaced=written - (stored.count() - before),
        repeats=sum(len(same) - 1 for same in turns.values()),
        other_tasks=trace.left_out,
        unscored=sum(model in names for record in records for model in record.unscored_models),
        skipped_models=skipped,
    )


def _examples(
    task: Task, pool: Sequence[LanguageModel], trace: Trace, turns: dict[str, list[int]], model_labelled: bool
) -> Iterator[Example]:
    """In the order of their digests, which is random: training reads only the last, and a file may be sorted."""
    now = clock.now()
    counted = Progress.objects.filter(task=task).values_list("counted", flat=True).first() or 0
    estimated = trace.by_turn(trace.estimated_tokens)
    figures = np.stack([trace.scores, *map(trace.by_turn, trace.tokens)], axis=-1)  # [turn, model, figure]
    for digest, same in sorted(turns.items()):
        first = same[0]
        words = count_words(trace.prompts[first])
        for at, model in enumerate(pool):
            replies = figures[same, at]
            if not len(replies := replies[~np.isnan(replies).any(axis=1)]):
                continue
            score, billed, output, cached, written = replies.mean(axis=0).tolist()
            yield Example(
                task_id=task.pk,
                model_id=model.pk,
                model_revision=model.revision,
                prompt_digest=digest,
                created_at=now,
                ordinal=counted,
                score=score,
                model_labelled=model_labelled,
                word_counts=words,
                word_format=WORD_FORMAT,
                repeated=trace.repeated[first],
                input_tokens=estimated[first],
                # Where a file gives no count, the trace repeats the estimate. That says nothing of the model's own.
                billed_tokens=billed if billed != estimated[first] or cached or written else None,
                cached_tokens=cached,
                cache_write_tokens=written,
                output_tokens=output,
                answer_digest=_answer_digest(digest, trace.answers[first][at]),
                confidence=None if trace.confidence is None or np.isnan(own := trace.confidence[first, at]) else own,
            )


def _answer_digest(prompt_digest: str, answer: object) -> int | None:
    if answer in (None, ""):
        return None
    return int.from_bytes(blake2b(f"{prompt_digest}{answer!r}".encode(), digest_size=6).digest())


def _store(examples: Iterator[Example]) -> int:
    replaced = [field.name for field in Example._meta.concrete_fields if field.name not in ("id", *KEY)]
    written = 0
    for batch in batched(examples, BATCH):
        Example.objects.bulk_create(batch, update_conflicts=True, unique_fields=KEY, update_fields=replaced)
        written += len(batch)
    return written
