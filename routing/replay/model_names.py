"""Which of a file's names for models mean which models of the pool."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from routing.config.input_files import InputError
from routing.replay.records import TraceLine, folded


def spelling(name: str) -> str:
    """The same for "GPT 4.1" and "gpt_4_1"."""
    return re.sub(r"[\s_.:/-]+", "-", folded(name))


def under_pool_names(
    records: Sequence[TraceLine], models: Sequence[str], aliases: Mapping[str, str], *, source: str | Path
) -> list[TraceLine]:
    """The records, with an outcome under "GPT-6-sol " or "openai:gpt-6-sol" counted for the model "gpt-6-sol"."""
    known = {spelling(alias): model for alias, model in aliases.items() if model in models}
    known |= {spelling(model): model for model in models}
    names = {name for record in records for name in (*record.outcomes, *record.unscored_models)}
    meant = {name: name if name in models else known[spelling(name)] for name in names if spelling(name) in known}

    ids = {label: id_ for record in records for label, id_ in (record.provider_ids or {}).items()}
    by_provider_id = defaultdict(list)
    for name in sorted(names - meant.keys()):
        endings = [*_endings(name), *_endings(ids.get(name, name))]
        model = next((known[ending] for ending in endings if ending in known), None)
        if model is not None and model not in meant.values():
            by_provider_id[model].append(name)
    for model, (name, *others) in by_provider_id.items():
        if others:
            raise InputError(
                f'{source}: "{name}" and "{others[0]}" could both be "{model}"; give one of them that name'
            )
        meant[name] = model

    renamed = {name: model for name, model in meant.items() if name != model}
    return [_rename(record, renamed) for record in records] if renamed else list(records)


def _endings(name: str) -> list[str]:
    """The name, and what follows each prefix of it, as in "openai:chat:gpt-6-sol" or "openai/gpt-6-sol"."""
    parts = re.split("[:/]", name)
    return [spelling(":".join(parts[start:])) for start in range(len(parts))]


def _rename(record: TraceLine, renamed: Mapping[str, str]) -> TraceLine:
    outcomes = {name: outcome for name, outcome in record.outcomes.items() if name not in renamed}
    for name in sorted(record.outcomes.keys() & renamed):
        outcomes.setdefault(renamed[name], record.outcomes[name])  # One under the model's exact name comes first.
    unscored = tuple(renamed.get(name, name) for name in record.unscored_models)
    return record.model_copy(update={"outcomes": outcomes, "unscored_models": unscored})


def aliases_of(upstream_names: Mapping[str, str]) -> dict[str, str]:
    """From each model's upstream name to its own. One that two models share stands for neither."""
    shared = list(upstream_names.values())
    return {upstream: name for name, upstream in upstream_names.items() if shared.count(upstream) == 1}
