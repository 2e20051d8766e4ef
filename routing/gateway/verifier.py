"""A cascade's verifier: a model that reads the draft as the judge would, while the user waits."""

import asyncio
from math import nan

from routing.decide.choose import Ask
from routing.engine.costs import Tokens
from routing.gateway.calls import Calls
from routing.gateway.relay import Relay
from routing.models.further_call import FurtherCall
from routing.upstream.endpoints import next_endpoint
from routing.upstream.failures import Failure
from routing.verdicts.hearing import expected_tokens, hear
from routing.verdicts.questions import Material, question_for

TIMEOUT_S = 15.0


async def verdict_on(draft: Relay, ask: Ask, calls: Calls) -> float:
    """NaN where there is none. The draft is then reviewed without."""
    task, limits = calls.live.task, calls.limits
    if (model := task.verifier_model) is None or (ask.allow is not None and model.pk not in ask.allow):
        return nan
    free = [each for each in calls.endpoints.of(model) if limits.has_room(each) and not each.breaker.resting]
    material = Material(ask.conversation_so_far, ask.question, draft.reply.text)
    endpoint = next_endpoint(free, limits.open_calls, None)
    if endpoint is None or (question := question_for(task, model, material, endpoint.context_tokens)) is None:
        return nan
    tokens, verdict = expected_tokens(question), nan  # What a call that is broken off is taken to have cost.
    try:
        with limits.calling(endpoint):
            async with asyncio.timeout(TIMEOUT_S):
                heard = await hear(endpoint, question, material)
        tokens, verdict = heard.tokens, nan if heard.satisfied is None else heard.satisfied
        endpoint.breaker.answered()
    except TimeoutError:
        endpoint.breaker.failed()
    except Failure as failure:
        tokens = tokens if failure.maybe_billed else Tokens(0, 0)
    finally:
        calls.paid.append(FurtherCall(model.pk, tokens, model.prices.usd(tokens), "verifier"))
    return verdict
