from routing.engine.arrays import Floats
from routing.engine.tally import Tally

LATENCY_BOUNDS_MS = (100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000)


class Usage(Tally):
    """What decisions used and what came back."""

    COLUMNS = (
        "requests",
        "answered",  # Answers: neither steps, undelivered nor excluded.
        "failed",  # The user got no answer.
        "errors",  # Calls to this model that failed, even where a fallback then answered. By model only.
        "faults",  # Sent to the safe model because the learner failed.
        "explored",
        "target",
        "predicted",  # Over the answered ones.
        "cost_usd",
        "cost_usd_squared",  # Of whole turns.
        "cost_reported",  # The others count at their expected cost.
        "safe_cost_usd",
        "explored_cost_usd",
        "judge_cost_usd",
        "input_tokens",
        "output_tokens",
        "audits_drawn",
        "audits_answered",
        "praise",
        "complaints",
        "waited",
        "capped",
        "excluded",
        "streamed",
        "first_token_ms",
        "timed",
        "latency_ms",
        *(f"within_{bound}_ms" for bound in LATENCY_BOUNDS_MS),
        "steps",
        "cached_tokens",
        "cache_write_tokens",
        "trial_cost_usd",  # The trials' replies. Their verdicts are the judge's.
        "evaluation_cost_usd",
        "further_calls",  # This model's calls that gave no request its reply. By model only.
        "estimated_calls",  # Their provider gave no token counts.
        "capped_and_excluded",
        "drafted",  # Requests whose draft a cascade read.
        "replaced",
        "rejected",  # Answers that followed a reply which the application rejected.
        "added_ms",
        "cascade_saving_usd",
        "cascade_error_usd",  # The sum of standard errors, which all come from one predictor.
    )

    def sum(self, column: str) -> float:
        return float(self[column].sum())

    def ratio(self, column: str, of: str) -> float | None:
        return self.sum(column) / whole if (whole := self.sum(of)) > 0.5 else None

    @property
    def turns(self) -> Floats:
        return self["requests"] - self["steps"]

    @property
    def replies(self) -> Floats:
        """Calls that went well."""
        return self["answered"] + self["steps"]

    @property
    def ratings(self) -> float:
        return self.sum("praise") + self.sum("complaints")

    @property
    def evidence_usd(self) -> float:
        """Spent on calls that served no request."""
        return self.sum("judge_cost_usd") + self.sum("trial_cost_usd") + self.sum("evaluation_cost_usd")

    @property
    def spend_usd(self) -> float:
        return self.sum("cost_usd") + self.evidence_usd
