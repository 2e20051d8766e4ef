import time
from dataclasses import dataclass

FAILURES_BEFORE_REST = 3
UNEXPLAINED_REFUSALS = 10  # A whole pool refuses alike when its one account has run out.
FIRST_REST_S = 5.0
LONGEST_REST_S = 60.0
CLEARED_FOR_S = 60.0


@dataclass(slots=True)
class CircuitBreaker:
    """An endpoint that keeps failing is rested. Then one call probes it, and either ends the rest or doubles it."""

    failures: int = 0
    rest_s: float = 0.0
    until: float = 0.0
    refusals: int = 0  # In a row.
    cleared_until: float = 0.0  # It has answered a plain question, so its refusals are about their requests.

    @property
    def resting(self) -> bool:
        return time.monotonic() < self.until

    def calling(self) -> None:
        if self.rest_s and not self.resting:  # This call is the probe, and others stay away meanwhile.
            self.until = time.monotonic() + self.rest_s
            self.rest_s = min(2 * self.rest_s, LONGEST_REST_S)

    def answered(self) -> None:
        self.failures, self.refusals, self.rest_s, self.until = 0, 0, 0.0, 0.0

    def refused(self, *, answered_elsewhere: bool) -> bool:
        """Returns whether it is time to find out if the endpoint refuses everything."""
        self.refusals += 1
        enough = FAILURES_BEFORE_REST if answered_elsewhere else UNEXPLAINED_REFUSALS
        if due := self.refusals >= enough and time.monotonic() >= self.cleared_until:
            self.cleared_until = time.monotonic() + CLEARED_FOR_S
        return due

    def refuses_everything(self) -> bool:
        """Returns whether a rest begins."""
        self.failures, self.cleared_until = max(self.failures, FAILURES_BEFORE_REST), 0.0
        return self.failed()

    def failed(self, retry_after_s: float | None = None) -> bool:
        """Returns whether a rest begins."""
        self.failures += 1
        if not retry_after_s and self.failures < FAILURES_BEFORE_REST:
            return False
        begins = not self.rest_s
        self.rest_s = self.rest_s or FIRST_REST_S
        self.until = time.monotonic() + min(retry_after_s or self.rest_s, LONGEST_REST_S)
        return begins
