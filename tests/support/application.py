"""An application that uses the route API and makes its own calls, with the jobs run by hand between its batches."""

import numpy as np

from feedback.learning.job import learn
from feedback.settling.settle import settle


class Application:
    def __init__(self, api, web):
        self.api, self.web, self.rng = api, web, np.random.default_rng(0)
        web.state["decisions"]._rng = np.random.default_rng(0)

    def batch(self, path, items):
        results = self.api.post(f"/api/v1/{path}/batch", json={"items": items}).json()["items"]
        assert not [each for each in results if "error" in each]
        return results

    def route(self, requests):
        return self.batch("route", [{"task": "support", **each} for each in requests])

    def send(self, requests, outcome, quality=None):
        """`outcome` gives a model's token counts, and `quality` each model's chance of passing an audit."""
        decisions = self.route(requests)
        self.batch("outcomes", [{"decision": each["id"], **outcome(each["model"])} for each in decisions])
        for each in decisions if quality else ():
            each["satisfied"] = bool(self.rng.random() < quality[each["model"]])
        self.verdicts([each for each in decisions if quality and each["audit"]], lambda each: each["satisfied"])
        self.run_jobs()
        return decisions

    def verdicts(self, decisions, satisfied):
        verdicts = [{"decision": each["id"], "signal": "audit", "satisfied": satisfied(each)} for each in decisions]
        self.batch("feedback", verdicts)

    def run_jobs(self):
        settle()
        learn()
        self.web.refresh()

    def status(self):
        settle()
        return self.api.get("/api/v1/tasks/support").json()
