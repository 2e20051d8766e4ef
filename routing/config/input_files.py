"""Reading the files that operators write, with errors that name the place and the cause."""

import difflib
import gzip
import tomllib
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

MAX_PROBLEMS_SHOWN = 10
TOML_HINTS = {
    "%": 'a percentage needs quotes, as in "75%"',
    "\u00a0": "the line holds a no-break space",
    "“”‘’": "quotes must be straight",
}


class InputError(ValueError):
    """What is wrong with an operator's input, one problem a line."""

    def __init__(self, *problems: str) -> None:
        self.problems = problems
        hidden = len(problems) - MAX_PROBLEMS_SHOWN
        super().__init__("\n".join([*problems[:MAX_PROBLEMS_SHOWN], *([f"and {hidden} more"] if hidden > 0 else [])]))


class Table(BaseModel):
    """A TOML table that refuses unknown keys and suggests the one that was meant."""

    model_config: ClassVar[ConfigDict] = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        unknown = [key for key in values if key not in cls.model_fields] if isinstance(values, dict) else []
        if unknown:
            raise ValueError("; ".join(f'unknown key "{key}" ({suggest(key, cls.model_fields)})' for key in unknown))
        return values


def suggest(word: str, known: Iterable[str]) -> str:
    """The known word that was probably meant, or all of them."""
    known = list(known)
    close = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.75)
    return f'did you mean "{close[0]}"?' if close else f"known: {', '.join(known) or 'none'}"


@contextmanager
def open_text(path: str | Path) -> Iterator[IO[str]]:
    """A UTF-8 file, gzipped if its name says so."""
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as text:
            yield text
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def read_toml[Parsed: BaseModel](path: str | Path, schema: type[Parsed]) -> Parsed:
    with open_text(path) as text:
        content = text.read()
    try:
        return schema.model_validate(tomllib.loads(content))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}{_quote_line(content, error)}") from error
    except ValidationError as error:
        raise InputError(*(f"{path}: {problem}" for problem in problems_of(error))) from error


def problems_of(error: ValidationError) -> list[str]:
    """Each of pydantic's findings as "place: cause"."""
    problems = []
    for found in error.errors():
        place = "".join(_step(part) for part in found["loc"] if part != "[key]").removeprefix(".")
        if found["type"] == "value_error":
            cause = str(found["ctx"]["error"])
        elif found["type"] == "missing":
            cause = "is required"
        elif found["type"] in ("model_type", "dict_type"):
            cause = f"should be a table of keys and values, not {found['input']!r:.60}"
        elif found["type"] in ("int_type", "float_type", "bool_type") and isinstance(found["input"], str):
            cause = f"{found['msg'].removeprefix('Input ')} without quotes, not {found['input']!r:.60}"
        else:
            cause = f"{found['msg'].removeprefix('Input ')}, not {found['input']!r:.60}"
        problems.append(f"{place}: {cause}" if place else cause)
    return problems


def _step(part: str | int) -> str:
    return f" #{part + 1}" if isinstance(part, int) else f".{part}"


def _quote_line(content: str, error: tomllib.TOMLDecodeError) -> str:
    """The key on the offending line. Its value is left out, since it may be a pasted secret."""
    number = str(error).rpartition("(at line ")[2].partition(",")[0]
    line = content.split("\n")[int(number) - 1] if number.isdigit() else ""
    key, equals, value = line.partition("=")
    if not equals:
        return ""
    hints = (hint for marks, hint in TOML_HINTS.items() if any(mark in value for mark in marks))
    return "; ".join([f", at the key {key.strip():.60}", *hints])
