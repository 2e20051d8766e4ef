"""What `slarconsole serve` costs while no request arrives: `python -m benchmarks.idle --tasks 500`. Linux only.

Every task has had traffic, and one key has limits. It counts CPU time and bytes, so a busy machine will do.
"""

import argparse
import time

from benchmarks.serving import row, table
from benchmarks.stores import add_tasks, opened_installation, total_cpu_s, traffic, wait_until_quiet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=500)
    parser.add_argument("--seconds", type=int, default=120)
    options = parser.parse_args()
    with opened_installation() as installation:
        from routing.log.records import write_records
        from routing.models import ApiKey

        key, _ = ApiKey.issue("limited")
        key.requests_per_minute, key.monthly_cap_usd = 600, 100
        key.save()
        for records in traffic(add_tasks("task", options.tasks), 5):
            write_records(records)
        server = installation.serve()
        wait_until_quiet()
        time.sleep(5)
        parts = {"serve": [server]} | {child.cmdline()[4]: [child] for child in server.children()}
        parts["**All**"] = [server, *server.children()]

        def used() -> list[tuple[float, int]]:
            return [
                (total_cpu_s(part), sum(each.io_counters().write_bytes for each in part)) for part in parts.values()
            ]

        before, began = used(), time.monotonic()
        time.sleep(options.seconds)
        after, took = used(), time.monotonic() - began
        table(f"{options.tasks} tasks", "% of a core", "MB written an hour")
        for name, (cpu, written), (later_cpu, later_written) in zip(parts, before, after, strict=True):
            row(name, f"{100 * (later_cpu - cpu) / took:.2f}", f"{(later_written - written) / 1e6 * 3600 / took:.1f}")


if __name__ == "__main__":
    main()
