import gzip
import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from feedback.examples.importing import import_file
from feedback.examples.summary import summary_of
from feedback.learning.planner import plan_for
from feedback.models import Example
from routing.config.input_files import InputError
from routing.engine.costs import Tokens
from tests.support.console import text_of
from tests.support.making import edit


def line(prompt, **scores):
    outcomes = {model: {"score": score, "input_tokens": 50, "output_tokens": 20} for model, score in scores.items()}
    return {"prompt": prompt, "outcomes": outcomes}


@pytest.fixture
def imports(task, tmp_path):
    def run(*lines, slug="support"):
        (path := tmp_path / "results.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in lines))
        call_command("import", str(path), "--task", slug, stdout=(out := StringIO()))
        return out.getvalue()

    return run


def scores():
    return sorted(Example.objects.values_list("model__name", "score"))


def test_the_planner_says_what_a_cascade_would_save(imports, task, admin_client):
    def planner():
        return text_of(admin_client.get("/tasks/support/planner/"))

    lines = [line(f"Question {n}", small=int(n % 5 < 3), large=1) for n in range(300)]
    imports(*lines[:50])
    assert "There is no telling yet" in planner()
    for number, each in enumerate(lines):
        each["outcomes"]["small"]["confidence"] = 0.99 - 0.01 * (number % 5)
    imports(*lines)
    assert "The best signal in them is the confidence of small" in planner()
    assert "too few to be sure" not in planner()


def test_it_ends_with_each_models_score_and_each_targets_cost_without_a_worker(imports, task, small):
    said = imports(*(line(f"Question {n}", small=int(n % 5 < 3), large=1) for n in range(200)))
    summary = summary_of(task)
    cheap = summary.models[0]
    assert (cheap.score.mean, cheap.score.low, cheap.score.high) == pytest.approx((0.6, 0.531, 0.666), abs=0.002)
    assert cheap.cost.mean == pytest.approx(small.prices.usd(Tokens(50, 20)))
    costs = [each.point.cost for each in summary.targets]
    assert costs == sorted(costs) and costs[0] < costs[-1]
    assert "60.0%" in said and "75% (now)" in said and "model-labelled" not in said


def test_a_later_score_replaces_the_earlier_in_whatever_format(imports):
    imports(line("Hi", small=0, large=1))
    again = {"messages": [{"role": "user", "content": "Hi"}], "outcomes": line("", small=1)["outcomes"]}
    assert "replaced an earlier score" in imports(again)
    assert scores() == [("large", 1), ("small", 1)]


def test_one_question_under_two_system_prompts_is_two_prompts(imports):
    def under(system):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": "Hi"}]
        return {"messages": messages, "outcomes": line("", small=1)["outcomes"]}

    assert "2 examples on 2 prompts" in imports(under("Be brief."), under("Be kind."))


def test_repeats_in_one_file_are_averaged(imports):
    imports(line("Hi", small=0), line("Hi", small=1, large=1))
    assert scores() == [("large", 1), ("small", 0.5)]


def test_models_outside_the_pool_are_named_and_skipped_and_upstream_names_count(imports, large):
    edit(large, upstream_model="gpt-large")
    said = imports(line("One", small=1, other=1), line("Two", **{"gpt-large": 0}), line("Three", other=1))
    assert scores() == [("large", 0), ("small", 1)]
    assert "2 examples on 2 prompts" in said and "skipped: other." in said


@pytest.mark.parametrize(
    ("lines", "slug", "cause"),
    [
        ([line("One", small=1), line("Two", small=7)], "support", "line 2"),
        ([line("One", other=1)], "support", "other"),
        ([line("One", small=1)], "suport", 'did you mean "support"'),
        ([], "support", "no prompts"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(imports, lines, slug, cause):
    with pytest.raises(CommandError, match=cause):
        imports(*lines, slug=slug)
    assert scores() == []


def test_the_size_limit_is_on_the_unpacked_text(task, tmp_path):
    (path := tmp_path / "results.jsonl.gz").write_bytes(gzip.compress(b" " * (2**20 + 1)))
    with pytest.raises(InputError, match="more than 1 MB"):
        import_file(task, path, limit_mb=1)


def test_examples_of_a_replaced_upstream_model_are_not_shown(imports, task, small):
    imports(line("One", small=1, large=1))
    edit(small, upstream_model="another")
    assert [each.examples for each in summary_of(task).models] == [0, 1]


def test_a_judges_scores_stay_model_labelled_through_a_file(imports):
    assert "model-labelled" in imports(line("Hi", small=1) | {"model_labelled_by": "referee"})


def test_examples_can_be_forgotten(imports):
    imports(line("Hi", small=1, large=0))
    call_command("import", "--forget", "--task", "support", stdout=(out := StringIO()))
    assert (out.getvalue(), scores()) == ("Deleted 2 examples.\n", [])
    with pytest.raises(CommandError, match="either a FILE or --forget"):
        call_command("import", "--task", "support")


def test_a_high_target_does_not_make_the_models_look_better_than_the_file(imports, task):
    edit(task, target=0.9)
    imports(*(line(f"Question {n}", small=int(n % 5 < 1), large=int(n % 5 < 2)) for n in range(300)))
    assert plan_for(task).safe.satisfaction == pytest.approx(0.4, abs=0.04)
