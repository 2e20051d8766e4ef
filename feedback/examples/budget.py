"""A cap on spending that holds with many calls under way: each first sets aside the most that it can cost."""

import asyncio


class Budget:
    def __init__(self, cap_usd: float, spent_usd: float = 0) -> None:
        self.cap_usd, self.spent_usd = cap_usd, spent_usd
        self._held: list[float] = []
        self._settled = asyncio.Event()

    @property
    def committed_usd(self) -> float:
        return self.spent_usd + sum(self._held)

    async def hold(self, usd: float, spare_usd: float = 0) -> bool:
        """Waits for calls under way to give back what they did not use. False if there is still no room.

        `spare_usd` must be left over, and is not held.
        """
        while usd and self.committed_usd + usd + spare_usd > self.cap_usd:
            if not self._held:
                return False
            self._settled.clear()
            await self._settled.wait()
        self._held.append(usd)
        return True

    def settle(self, held_usd: float, cost_usd: float) -> None:
        self._held.remove(held_usd)
        self.spent_usd += cost_usd
        self._settled.set()
