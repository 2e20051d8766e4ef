"""All that is simulated, on one event loop beside the main thread: the provider, the applications and an incident."""

import asyncio
from itertools import count
from random import Random

from slarconsole.demo.applications import Applications
from slarconsole.demo.models import PRICES, Models
from slarconsole.demo.provider import Provider
from slarconsole.demo.users import paced

VISITS_PER_SECOND = 20

# What a visitor gets to watch: the provider quietly serves worse answers for a while.
INCIDENT_TASK, INCIDENT_MODEL, INCIDENT_SKILL_LOST = "support", "sim-small", 3.0
INCIDENT_FOR_S = 300


class World:
    def __init__(self, key: str, seed: int = 0) -> None:
        self.applications = Applications(key, Random(seed))
        self._models = Models(self.applications.questions)
        self.provider = Provider(PRICES, self._models.reply, seed)

    async def live(self, url: str) -> None:
        """Never ends."""
        await self.applications.connect(url)
        await self.applications.session.get("/healthz", raise_for_status=False)  # Waits until it is served.
        visits = (self.applications.visit() for _ in count())
        await asyncio.gather(paced(visits, VISITS_PER_SECOND), self._incident())

    async def _incident(self) -> None:
        prompts = self.applications.prompts[INCIDENT_TASK]
        self._models.lost = {(INCIDENT_MODEL, prompt): INCIDENT_SKILL_LOST for prompt in prompts}
        await asyncio.sleep(INCIDENT_FOR_S)
        self._models.lost = {}
