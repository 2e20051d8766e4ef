"""The demo's child process that plays the users: `python -m slarconsole.demo.traffic URL [TRACE CONFIG TASK]`."""

import asyncio
import os
import sys
from random import Random

from routing.replay.workload import load_workload
from slarconsole.demo.users import Users
from slarconsole.demo.worlds import AUDITS_ANSWERED, recorded_requests, simulated_requests

REQUESTS_PER_SECOND = 50

if __name__ == "__main__":
    url, *recorded = sys.argv[1:]
    rng = Random()
    requests = recorded_requests(load_workload(*recorded), rng) if recorded else simulated_requests(rng)
    users = Users(url, os.environ["SLAR_DEMO_KEY"], rng, audits_answered=1.0 if recorded else AUDITS_ANSWERED)
    asyncio.run(users.send(requests, per_second=REQUESTS_PER_SECOND))
