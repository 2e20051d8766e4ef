"""The one message that beat sends even when nothing is due. It shows that beat, the broker and a worker all work."""

from collections.abc import Collection
from datetime import datetime
from operator import attrgetter

from django.db.models import Q

from feedback.models.job import Job, Lease
from routing import clock
from routing.log import bulk
from routing.models import Task

JOB = "heartbeat"
ERRORS_NAMED = 5


def sum_up_jobs(names: Collection[str]) -> int:
    """Returns the number of this heartbeat."""
    clock.follow_database()
    now, jobs = clock.now(), {name: Job(name=name) for name in (*names, JOB)} | Job.objects.in_bulk([*names, JOB])
    since = jobs[JOB].started_at or now
    recent = list(Lease.objects.filter(Q(started_at__gte=since) | Q(due_at__lte=now) | Q(leased_until__isnull=False)))
    for name, job in jobs.items():
        _sum_up(job, [lease for lease in recent if lease.name == name], since, now)
    jobs[JOB].started_at, jobs[JOB].turn = now, jobs[JOB].turn + 1
    bulk.insert(sorted(jobs.values(), key=attrgetter("name")), replace=True)
    return jobs[JOB].turn


def _sum_up(job: Job, leases: list[Lease], since: datetime, now: datetime) -> None:
    """A kind of job succeeds while it fails for no task, and either gets work done or has none."""
    ran = [lease for lease in leases if lease.started_at and lease.started_at >= since]
    if last := max(ran, key=attrgetter("started_at"), default=None):
        job.started_at, job.duration_s = last.started_at, last.duration_s
    failing = [lease for lease in leases if lease.error][:ERRORS_NAMED]
    tasks = Task.objects.in_bulk([lease.task_id for lease in failing])
    job.error = "; ".join(f"{tasks.get(lease.task_id, job.name)}: {lease.error}" for lease in failing)
    if not failing and (ran or not leases or job.succeeded_at is None):
        job.succeeded_at = now
