"""What one worker process carries against two, and how long other tasks' trouble delays a task's figures.

    python -m tests.support.servers python -m benchmarks.workers     # on a throwaway Postgres and Redis
    python -m benchmarks.workers --only delays                       # on the embedded store

It needs a quiet machine.
"""

import argparse
import socket
import time
from collections.abc import Callable
from statistics import median

import psutil

from benchmarks.serving import row, table
from benchmarks.stores import add_tasks, opened_installation, total_cpu_s, traffic, wait_until_quiet
from tests.support.processes import Installation, Process
from tests.support.waiting import eventually

HUNG_JUDGES = 20
PROBES = 8


def machine_cpu_s() -> float:
    times = psutil.cpu_times()
    return float(times.user + times.system + times.softirq)


def start_worker(installation: Installation) -> Process:
    worker = installation.start("worker")
    eventually(lambda: total_cpu_s([worker]) > 0.5 and worker.cpu_percent(0.5) < 20)
    return worker


def carry(beat: Process, workers: list[Process], slugs: list[str], requests: int) -> None:
    """The time from beat's first tick until all is settled. All other CPU time counts as the database's."""
    from feedback.leases import oldest_due
    from routing import clock
    from routing.log.records import write_records

    wait_until_quiet()
    beat.suspend()
    for records in traffic(slugs, requests):
        write_records(records)
    ours = [beat, psutil.Process()]
    before = total_cpu_s(workers), total_cpu_s(ours), machine_cpu_s(), time.monotonic()
    beat.resume()
    eventually(lambda: oldest_due(clock.now()) is None, timeout_s=600)
    after = total_cpu_s(workers), total_cpu_s(ours), machine_cpu_s(), time.monotonic()
    working, driving, machine, took = (end - start for start, end in zip(before, after, strict=True))
    count = len(slugs) * requests
    wait_until_quiet()
    each_ms = [1000 * seconds / count for seconds in (working, machine - working - driving)]
    round_ms = 1000 * (total_cpu_s(workers) - before[0]) / len(slugs)
    figures = [f"{count / took:,.0f}", *(f"{ms:.3f}" for ms in each_ms), f"{machine / took:.2f}", f"{round_ms:,.0f}"]
    row(f"{len(slugs)} x {requests:,}", len(workers), f"{took:.1f}", *figures)


def capacity(installation: Installation, beat: Process, workers: list[Process], scale: float) -> None:
    shapes = [(1, round(15_000 * scale)), (8, round(3000 * scale)), (round(100 * scale), 5)]
    costs = ("Workers' CPU a decision, ms", "The database's, ms", "Cores busy", "Workers' CPU a task, learned too, ms")
    table("Tasks x decisions", "Workers", "Settled in, s", "Decisions a second", *costs)
    for count in (1, 2):
        workers += [start_worker(installation) for _ in range(count - len(workers))]
        for tasks, requests in shapes:
            carry(beat, workers, add_tasks(f"busy-{count}-{requests}", tasks), requests)
    workers.pop().terminate()


def probe(label: str, slug: str, goes_on: Callable[[int], bool] = lambda done: done < PROBES) -> None:
    """From a request's commit until it is in its task's figures."""
    from routing.log.records import write_records
    from routing.models import Unsettled

    waits: list[float] = []
    while not waits or goes_on(len(waits)):
        (records,) = traffic([slug], 1)
        time.sleep(len(waits) * 0.37 % 1)  # At every phase of beat's tick.
        write_records(records)
        began = time.monotonic()
        eventually(lambda: not Unsettled.objects.filter(task_id=records[0].task_id).exists(), every_s=0.02)  # noqa: B023
        waits.append(time.monotonic() - began)
    row(label, len(waits), f"{median(waits):.2f}", f"{max(waits):.2f}")


def delays(installation: Installation, scale: float) -> None:
    from feedback.leases import unsettled_tasks
    from feedback.models import JudgeCall
    from feedback.settling.marking import mark_for_settling
    from routing import clock
    from routing.log.records import write_records
    from routing.models import LanguageModel, Task
    from slarconsole.server.serving import address_of

    (quiet,), (large,), size = add_tasks("quiet", 1), add_tasks("large", 1), round(20_000 * scale)
    for records in traffic([large], size):
        write_records(records)
    wait_until_quiet()
    table("Meanwhile", "Requests", "Median wait, s", "Longest, s")
    probe("Nothing", quiet)
    rebuild = installation.start("rebuild", large)
    probe(f"A task of {size:,} decisions is rebuilt", quiet, lambda _: rebuild.poll() is None)
    assert rebuild.returncode == 0, rebuild.output()
    mark_for_settling((task := Task.objects.get(slug=large)).decisions.all())
    probe("The worker recounts it, as after an exclusion", quiet, lambda _: task.pk in unsettled_tasks(clock.now()))

    with socket.create_server(("127.0.0.1", 0)) as deaf:  # It takes connections, and never answers.
        prices = {"input_usd_per_mtok": 1, "output_usd_per_mtok": 1}
        judge = LanguageModel.objects.create(name="hung", endpoints=[{"base_url": address_of(deaf)}], **prices)
        hung = add_tasks("hung", HUNG_JUDGES, audit_rate=1)
        Task.objects.filter(slug__in=hung).update(judge_model=judge)
        for records in traffic(hung, 3):
            write_records(records)
        called = JudgeCall.objects.filter(called_at__isnull=False).values("task").distinct()
        eventually(lambda: called.count() == HUNG_JUDGES)
        probe(f"{HUNG_JUDGES} tasks' judges hang", quiet)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=["capacity", "delays"])
    parser.add_argument("--scale", type=float, default=1, help="of the number of decisions")
    options = parser.parse_args()
    with opened_installation() as installation:
        beat, workers = installation.start("beat"), [start_worker(installation)]
        if options.only != "delays":
            capacity(installation, beat, workers, options.scale)
        if options.only != "capacity":
            delays(installation, options.scale)


if __name__ == "__main__":
    main()
