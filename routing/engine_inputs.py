"""From a task's stored settings to the engine's plain values."""

from collections.abc import Sequence

from routing.engine import predictor_file
from routing.engine.costs import JudgePrice, safe_place
from routing.engine.inputs import USUAL_LEVEL, PoolModel, Terms
from routing.engine.learner import Learner
from routing.engine.state import State, Steering
from routing.models import LanguageModel, Predictor, Snapshot, Task


def pool_of(task: Task) -> tuple[LanguageModel, ...]:
    """The models that may take traffic now, in a stable order."""
    return tuple(sorted((model for model in task.models.all() if model.available), key=lambda model: model.pk))


def terms_of(task: Task, pool: Sequence[LanguageModel]) -> Terms:
    named = next((at for at, model in enumerate(pool) if model.pk == task.safe_model_id), None)
    judge = _price_of(task.judge_model)
    return Terms(
        target=task.target or USUAL_LEVEL,
        max_drop=task.max_drop,
        judge=judge,
        cascade=task.cascade,
        verifier=_price_of(task.verifier_model) if task.cascade else None,
        trials=task.runs_trials and judge is not None,
        audit_rate=task.audit_rate,
        ratings_are_random=task.ratings_are_random,
        pool=tuple(PoolModel(model.engine_key, model.prices) for model in pool),
        safe=safe_place([model.prices for model in pool], named),
    )


def _price_of(model: LanguageModel | None) -> JudgePrice | None:
    return JudgePrice(0, model.input_usd_per_mtok, model.output_usd_per_mtok) if model and model.available else None


def state_of(snapshot: Snapshot, learner: Learner | None = None) -> State:
    """Raises ValueError if the snapshot is corrupt. Pass `learner` when its predictor is already loaded."""
    if learner is None:
        arrays = Predictor.objects.values_list("arrays", flat=True).get(pk=snapshot.predictor_id)
        learner = predictor_file.from_bytes(bytes(arrays or b""))
    return State(learner, Steering.model_validate(snapshot.steering))
