"""Collects what is wrong with a file's lines, and gives up early on a file that is wrong throughout."""

from pydantic import ValidationError

from routing.config.input_files import InputError, problems_of

MAX_PROBLEMS = 50  # Beyond this it is the file's form that is wrong, and a few examples show how.
EXAMPLES_SHOWN = 3


class BadLines:
    def __init__(self, unit: str = "line") -> None:
        self._unit = unit
        self._problems: list[str] = []

    def add(self, number: int, error: ValueError | str) -> None:
        self._problems += [f"{self._unit} {number}: {cause}" for cause in causes_of(error)]
        if len(self._problems) >= MAX_PROBLEMS:
            ending = f"stopped at {self._unit} {number}, after {len(self._problems)} problems"
            raise InputError(*self._problems[:EXAMPLES_SHOWN], ending)

    def raise_if_any(self) -> None:
        if self._problems:
            raise InputError(*self._problems)


def causes_of(error: ValueError | str) -> list[str]:
    return problems_of(error) if isinstance(error, ValidationError) else [str(error)]
