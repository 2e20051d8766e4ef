"""Much of the cost of a decision or a commit is fixed, so work that arrives close together is done together."""

import asyncio

TURNS = 2  # Of the event loop. Idle ones take microseconds, and in busy ones more work arrives.


def gathered() -> asyncio.Future[None]:
    """Resolves once others have had the time to join."""
    loop = asyncio.get_running_loop()
    done = loop.create_future()

    def count_down(left: int) -> None:
        if left:
            loop.call_soon(count_down, left - 1)
        elif not done.cancelled():
            done.set_result(None)

    count_down(TURNS)
    return done
