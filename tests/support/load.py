"""Steady traffic against a running service, with a record of all that it acknowledged."""

import threading
import time
from contextlib import suppress
from itertools import count

import httpx

from tests.support.waiting import eventually

CONFIGURATION = """
[models.small]
input_usd_per_mtok = 0.15
output_usd_per_mtok = 0.6

[models.large]
input_usd_per_mtok = 3
output_usd_per_mtok = 12

[tasks.support]
target = "75%"
models = ["small", "large"]
audit_rate = 1
feedback_wait_s = 1
"""
CLIENTS = 4


class Load:
    def __init__(self, api):
        self.api = api
        self.decisions, self.outcomes, self.complaints, self.failures = [], [], [], []
        self._numbers, self._stopping = count(), threading.Event()
        self._threads = [threading.Thread(target=self._run, daemon=True) for _ in range(CLIENTS)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        self.goes_on()
        return self

    def __exit__(self, *error):
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def goes_on(self, decisions=40):
        goal = len(self.decisions) + decisions
        eventually(lambda: len(self.decisions) >= goal)

    def _post(self, path, **body):
        try:
            return self.api.post(f"/api/v1/{path}", json=body).raise_for_status().json()
        except httpx.HTTPError as error:
            self.failures.append(error)
            raise

    def _run(self):
        while not self._stopping.is_set():
            with suppress(httpx.HTTPError):
                self._visit(next(self._numbers))
            time.sleep(0.03)

    def _visit(self, number):
        decision = self._post("route", task="support", prompt=f"Question {number}", conversation=f"c{number}")
        self.decisions.append(decision["id"])
        self._post(f"decisions/{decision['id']}/outcome", input_tokens=10, output_tokens=10)
        self.outcomes.append(decision["id"])
        if decision["audit"]:
            self._post("feedback", decision=decision["id"], signal="audit", satisfied=bool(number % 2))
        if number % 2 == 0:
            self._post("feedback", decision=decision["id"], signal="thumbs_down")
            self.complaints.append(decision["id"])
