"""Made-up requests of graded difficulty. Each has one right answer, so a visitor can work the review queue."""

from collections.abc import Callable
from datetime import date, timedelta
from json import dumps
from random import Random
from typing import NamedTuple


class Question(NamedTuple):
    prompt: str
    right: str
    wrong: str
    difficulty: float  # In log-odds: 0 is ordinary.
    found: tuple[str, ...] = ()  # What each of an agent's tools returns.


ITEMS = ("desk lamp", "rain jacket", "kettle", "backpack", "headphones", "yoga mat", "coffee grinder", "monitor arm")
TOWNS = ("Lyon", "Porto", "Leeds", "Graz", "Malmö", "Ghent", "Turin", "Cork")
TOOLS = ("read_order", "read_policy")  # In the order that an agent calls them.


def _day(rng: Random) -> date:
    return date(2026, 1, 5) + timedelta(days=rng.randrange(300))


def _delivery(rng: Random) -> Question:
    item, days = rng.choice(ITEMS), rng.randint(2, 6)
    prompt = f"Hello, your site says that delivery takes {days} days. How long until my {item} arrives?"
    answer = "Your {} should arrive within {} days."
    return Question(prompt, answer.format(item, days), answer.format(item, days + 7), -1.4)


def _return_window(rng: Random) -> Question:
    item, received = rng.choice(ITEMS), _day(rng)
    prompt = f"I received a {item} on {received:%d %B}. Returns are open for 14 days. What is my last day to return it?"
    right, wrong = (f"You can return it until {received + timedelta(days=days):%d %B}." for days in (14, 30))
    return Question(prompt, right, wrong, -0.3)


def _billing_dispute(rng: Random) -> Question:
    monthly, unused, credit = 30 * rng.randint(1, 4), rng.randint(4, 24), rng.randint(2, 9)
    prompt = (
        f"This is my third message about a billing dispute. My subscription costs ${monthly} for 30 days, and I "
        f"cancelled with {unused} days unused. You promised a prorated refund, plus a ${credit} credit for the outage. "
        "My statement shows neither. Exactly how much do you owe me?"
    )
    owed = monthly // 30 * unused
    answer = "I am sorry for the wait. We owe you ${}."
    return Question(prompt, answer.format(owed + credit), answer.format(owed), 1.5)


def _invoice_total(rng: Random) -> Question:
    lines = [(item, rng.randint(1, 4), 10 * rng.randint(1, 6)) for item in rng.sample(ITEMS, rng.randint(2, 3))]
    listed = "\n".join(f"{count} x {item} at ${price} each" for item, count, price in lines)
    total, discount = sum(count * price for _, count, price in lines), 5 * rng.randint(1, 3)
    prompt = f"What is due on this invoice?\n{listed}\nLoyalty discount: ${discount}"
    answer = f"The lines add up to ${total}, and the discount is ${discount}. Due: ${{}}."
    return Question(prompt, answer.format(total - discount), answer.format(total + discount), 0.8)


def _whereabouts(rng: Random) -> Question:
    order, (town, other) = rng.randrange(1000, 9999), rng.sample(TOWNS, 2)
    right, wrong = (f"Order {order} is at our depot in {place}." for place in (town, other))
    found = (dumps({"order": order, "last_scan": f"depot, {town}"}),)
    return Question(f"Where is order {order} now?", right, wrong, -1.0, found)


def _refund(rng: Random) -> Question:
    order, item, paid, fee = rng.randrange(1000, 9999), rng.choice(ITEMS), 10 * rng.randint(3, 12), rng.randint(3, 9)
    prompt = f"The {item} of order {order} came back opened. Check our policy, and work out the refund that is due."
    right, wrong = (f"The refund for order {order} is ${refund}." for refund in (paid - fee, paid))
    found = ({"order": order, "paid_usd": paid}, {"fee_if_opened_usd": fee})
    return Question(prompt, right, wrong, 1.0, tuple(map(dumps, found)))


KINDS: dict[str, tuple[Callable[[Random], Question], ...]] = {
    "support": (_delivery, _delivery, _return_window, _return_window, _billing_dispute),
    "agent": (_whereabouts, _whereabouts, _refund),
    "invoices": (_invoice_total,),
}
