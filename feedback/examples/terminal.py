"""What `import` and `evaluate` share at the command line: finding the task, and the summary that they end with."""

from collections.abc import Callable, Sequence

from django.core.management import CommandError

from feedback.examples.summary import Estimate, Summary, summary_of
from feedback.learning.job import LearningFailed, learn
from routing.config.input_files import suggest
from routing.engine.assessment import MIN_AUDITS
from routing.formatting import MISSING, count, percent, target, usd
from routing.models import Task


def task_named(slug: str) -> Task:
    tasks = {task.slug: task for task in Task.objects.filter(retired=False)}
    if slug not in tasks:
        raise CommandError(f'No task "{slug}" ({suggest(slug, tasks)}).')
    return tasks[slug]


def learn_and_describe(task: Task) -> str:
    """Learning runs here, since no worker may be running."""
    lines = []
    try:
        learn([task.pk])
    except LearningFailed as error:
        lines.append(f"Learning failed for {error}.")
    summary = summary_of(task)
    return "\n".join([*lines, "", *_models(summary), "", *_targets(summary), "", *summary.notes])


def _models(summary: Summary) -> list[str]:
    rows = [
        [each.model.name, count(each.examples), *_cells(each.score, percent), *_cells(each.cost, usd)]
        for each in summary.models
    ]
    return _table(["Model", "Examples", "Score", "95% interval", "Cost per request", "95% interval"], rows)


def _targets(summary: Summary) -> list[str]:
    if not summary.targets:
        return [f"What each target would cost is not known yet: that takes about {MIN_AUDITS} examples or more."]
    rows = [
        [
            target(each.point.target) + " (now)" * each.is_current,
            *_cells(Estimate(each.point.cost, each.point.low, each.point.high), usd),
            percent(each.saving, 0),
            each.mix,
        ]
        for each in summary.targets
    ]
    return [
        "What each target would cost, without the judge. The saving is against the safe model alone.",
        *_table(["Target", "Cost per request", "95% interval", "Saving", "Model mix"], rows),
    ]


def _cells(estimate: Estimate | None, show: Callable[[float | None], str]) -> list[str]:
    if estimate is None:
        return [MISSING, MISSING]
    return [show(estimate.mean), MISSING if estimate.low is None else f"{show(estimate.low)} to {show(estimate.high)}"]


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in (header, *rows)]
