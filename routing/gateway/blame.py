"""Whose fault a refusal was. Its wording cannot tell, but what other calls make of it can.

It is the endpoint's if another answers the same request. The endpoint rests only if it refuses a plain question too,
so that one user's prompt or one client's parameter never takes a model from everyone.
"""

import asyncio
import logging
from collections.abc import Sequence

from routing.gateway.calls import Calls
from routing.gateway.relay import Relay
from routing.upstream.client import PLAIN_QUESTION, PLAIN_TOKENS, Call
from routing.upstream.failures import Failure, Fault

logger = logging.getLogger(__name__)

CHECK_TIMEOUT_S = 3.0


async def assign_blame(calls: Calls, answered: Relay | None, *, tied: bool) -> None:
    """`tied`: the request carries something that only its conversation's own endpoint may accept."""
    usable = answered is not None and not answered.flaw and not answered.failure
    for relay in [each for each in calls.made if each.declined]:
        if relay.flaw and relay.reply.begun:
            relay.blamed = True
        elif relay.failure is None or relay.failure.fault is Fault.REFUSED:
            stranger = tied and relay.endpoint.name != calls.warm
            forbidden = relay.failure is not None and relay.failure.own_status == 403  # As moderation answers.
            relay.blamed = usable and not (stranger or forbidden)
            if relay.endpoint.breaker.refused(answered_elsewhere=usable):
                await _check(calls, relay)


async def _check(calls: Calls, suspect: Relay) -> None:
    endpoint, protocol = suspect.endpoint, calls.asked.protocol
    body = protocol.question(PLAIN_QUESTION)
    check = Relay(endpoint, Call(protocol, body), protocol.reply(body), lambda: PLAIN_TOKENS)
    check.purpose = "check"
    calls.checks.append(check)
    try:
        async with asyncio.timeout(CHECK_TIMEOUT_S):
            await check.receive(None)
    except TimeoutError:
        return
    except Failure as failure:
        check.failure = failure.bare()
    if check.reply.begun or check.reply.cut_off:
        endpoint.breaker.answered()
        return
    suspect.blamed = suspect.lasting = True
    if endpoint.breaker.refuses_everything():
        logger.warning("%s is rested at %s: it refuses even a plain question", endpoint.model.name, endpoint.label)


def failure_to_report(failed: Sequence[Relay], *, tied: bool) -> Relay:
    """Of calls that all failed, the one that the client hears of. What every model refuses gets the first refusal."""
    refusals, outages = [each for each in failed if each.declined], [each for each in failed if not each.declined]
    agreed = len({each.endpoint.model.pk for each in refusals}) > 1 and not tied
    return refusals[0] if agreed or not outages else outages[0]
