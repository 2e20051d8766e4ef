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


ITEMS = ("desk lamp", "rain jacket", "kettle", "backpack", "headphones", "yoga mat", "coffee grinder", "monitor arm")
TOWNS = ("Lyon", "Porto", "Leeds", "Graz", "Malmö", "Ghent", "Turin", "Cork")
TABLES = ("orders", "invoices", "payments", "shipments", "refunds")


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


def _town(rng: Random) -> Question:
    town, other = rng.sample(TOWNS, 2)
    prompt = f"Extract the destination as JSON: 'Ship one {rng.choice(ITEMS)} to our office in {town}.'"
    return Question(prompt, dumps({"destination": town}), dumps({"destination": other}), -1.0)


def _invoice_total(rng: Random) -> Question:
    lines = [(item, rng.randint(1, 4), 10 * rng.randint(1, 6)) for item in rng.sample(ITEMS, rng.randint(2, 3))]
    listed = "\n".join(f"{count} x {item} at ${price} each" for item, count, price in lines)
    total, discount = sum(count * price for _, count, price in lines), 5 * rng.randint(1, 3)
    prompt = f"Read this scanned invoice and return the amount due as JSON.\n{listed}\nLoyalty discount: ${discount}"
    return Question(prompt, dumps({"amount_due": total - discount}), dumps({"amount_due": total + discount}), 1.2)


def _count_rows(rng: Random) -> Question:
    table, town = rng.choice(TABLES), rng.choice(TOWNS)
    query = f"SELECT {{}} FROM {table} WHERE town = '{town}';"
    return Question(f"Write SQL to count the {table} from {town}.", query.format("count(*)"), query.format("*"), 0.2)


def _running_total(rng: Random) -> Question:
    table, period = rng.choice(TABLES), rng.choice(("day", "week", "month"))
    prompt = (
        f"The table {table} has the columns customer, {period} and amount. Write SQL with a window function that "
        f"gives a running total for each customer separately, ordered by {period}."
    )
    query = f"SELECT customer, {period}, sum(amount) OVER ({{}}ORDER BY {period}) FROM {table};"
    return Question(prompt, query.format("PARTITION BY customer "), query.format(""), 2.3)


KINDS: dict[str, tuple[Callable[[Random], Question], ...]] = {
    "support": (_delivery, _delivery, _return_window, _return_window, _billing_dispute),
    "extraction": (_town, _town, _invoice_total),
    "sql": (_count_rows, _running_total),
}
