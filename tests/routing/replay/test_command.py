import json
import subprocess
import sys

import pytest

from routing.replay.command import main

PROMPTS = 200
DEAR = "<b>[red]dear"
CONFIG = f"""
[models]
cheap = {{ input_usd_per_mtok = 1, output_usd_per_mtok = 1 }}
"{DEAR}" = {{ input_usd_per_mtok = 10, output_usd_per_mtok = 10 }}

[tasks.quiz]
target = "75%"
models = ["cheap", "{DEAR}"]
"""


@pytest.fixture
def files(tmp_path):
    """Each request is 100 tokens. The cheap model gets every other one right, and the dear model all."""
    rows = [
        f"q{n},{'an easy sum' if n % 2 else 'a hard proof'} {n},{model},{score},60,40"
        for n in range(PROMPTS)
        for model, score in {"cheap": n % 2, DEAR: 1}.items()
    ]
    (tmp_path / "trace.csv").write_text("\n".join(["id,prompt,model,score,input_tokens,output_tokens", *rows]))
    (tmp_path / "slar.toml").write_text(CONFIG)
    return [str(tmp_path / "trace.csv"), "--config", str(tmp_path / "slar.toml")]


@pytest.fixture
def replay(files, capsys):
    def run(*options):
        assert main([*files, "--json", *map(str, options)]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize("policy", ["sla", "slarouter", "minimal"])
def test_the_figures_add_up_from_the_choices(replay, tmp_path, policy):
    figures = replay("--policy", policy, "--requests", 600, "--choices", tmp_path / "choices.jsonl")
    choices = [json.loads(line) for line in (tmp_path / "choices.jsonl").read_text().splitlines()]
    dear = sum(choice["model"] == DEAR for choice in choices)
    right = sum(choice["model"] == DEAR or int(choice["row"][1:]) % 2 for choice in choices)
    assert len(choices) == 600
    assert figures["satisfaction"] == pytest.approx(right / 600)
    assert figures["cost_usd"] == pytest.approx(dear * 1e-3 + (600 - dear) * 1e-4)
    assert figures["audits"] == sum(choice["audit"] for choice in choices)


def test_a_rejected_reply_is_in_the_choices_and_in_the_bill(replay, tmp_path):
    (scenario := tmp_path / "scenario.toml").write_text('[check]\ncatches_bad = "70%"\nrejects_good = "3%"')
    figures = replay("--scenario", scenario, "--requests", 1500, "--choices", tmp_path / "choices.jsonl")
    choices = [json.loads(line) for line in (tmp_path / "choices.jsonl").read_text().splitlines()]
    assert all(choice["called"][-1] == choice["model"] for choice in choices)
    assert 0 < figures["replaced"] == sum(len(choice["called"]) == 2 for choice in choices)
    called = [model for choice in choices for model in choice["called"]]
    assert figures["cost_usd"] == pytest.approx(called.count(DEAR) * 1e-3 + called.count("cheap") * 1e-4)


def test_a_seed_repeats_its_run(replay):
    assert replay("--seed", 1) == replay("--seed", 1) != replay("--seed", 2)


def test_hindsight_is_priced_over_the_same_requests(replay):
    figures = replay()
    assert figures["cheapest_compliant"]["name"] == DEAR
    assert figures["best_fixed_mix"]["cost_usd"] == pytest.approx(PROMPTS * (0.5e-4 + 0.5e-3))
    assert figures["oracle"]["cost_usd"] == pytest.approx(PROMPTS * (0.75e-4 + 0.25e-3))


def test_without_audits_there_is_no_estimate(replay):
    figures = replay("--audit-rate", 0)
    assert (figures["status"], figures["audits"], figures["estimate"]) == ("unverified", 0, None)


@pytest.mark.parametrize(("price", "each"), [("0.01", 0.01), ("2,10", 800e-6), ("cheap", 320e-6)])
def test_the_whole_bill_adds_up_from_the_choices(replay, tmp_path, price, each):
    figures = replay("--judge-price", price, "--requests", 600, "--choices", tmp_path / "choices.jsonl")
    choices = [json.loads(line) for line in (tmp_path / "choices.jsonl").read_text().splitlines()]
    called, tried = (
        sum(1e-3 if model == DEAR else 1e-4 for choice in choices for model in choice[name])
        for name in ("called", "trials")
    )
    judge = each * sum(len(choice["judged"]) for choice in choices)
    assert tried > 0
    assert [figures[f"{part}_usd"] for part in ("cost", "trial_cost", "judge_cost", "all_in")] == pytest.approx(
        [called, tried, judge, called + tried + judge]
    )
    assert figures["break_even_requests"] == pytest.approx((judge + tried) / (1e-3 - called / 600), abs=1)


def test_a_warm_start_takes_its_prompts_out_of_the_trace(replay, tmp_path):
    assert replay("--warm-start", 150)["requests"] == 50
    replay("--warm-start", 150, "--requests", 500, "--choices", tmp_path / "choices.jsonl")
    assert len({json.loads(line)["row"] for line in (tmp_path / "choices.jsonl").read_text().splitlines()}) == 50


def test_names_stay_text_in_the_table_and_the_report(files, capsys, tmp_path):
    assert main([*files, "--report", str(tmp_path / "report.html")]) == 0
    assert f"{DEAR} (safe)" in capsys.readouterr().out
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;[red]dear (safe)" in page
    assert DEAR not in page
    assert "<script src" not in page
    assert page.count('class="plotly-graph-div"') == 4


def test_one_request_on_free_models_still_has_a_report(files, tmp_path):
    (tmp_path / "slar.toml").write_text(CONFIG.replace("= 10", "= 0").replace("= 1", "= 0"))
    assert main([*files, "--requests", "1", "--report", str(tmp_path / "report.html")]) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--task", "quizz"], 'did you mean "quiz"'),
        (["--warm-start", "200"], "has only 200 prompts"),
        (["--feedback", "rage"], "neither two rates"),
        (["--judge-price", "nobody"], "no price, nor a model"),
        (["--scenario", "absent.toml"], "absent.toml: No such file"),
    ],
)
def test_bad_input_ends_with_its_cause(files, capsys, options, message):
    assert main([*files, *options]) == 1
    assert message in capsys.readouterr().err


def test_a_change_after_the_runs_end_is_refused(files, capsys, tmp_path):
    (tmp_path / "late.toml").write_text("[[change]]\nat = 5000\ntarget = 0.6")
    assert main([*files, "--scenario", str(tmp_path / "late.toml")]) == 1
    assert "raise --requests" in capsys.readouterr().err


def test_an_output_never_overwrites_an_input(files, capsys):
    with pytest.raises(SystemExit):
        main([*files, "--choices", files[0]])
    assert "would be overwritten" in capsys.readouterr().err


def test_replay_loads_neither_django_nor_plotly(files):
    script = (
        "import sys, routing.replay.command as c; c.main(sys.argv[1:]); print({'django', 'plotly'} & {*sys.modules})"
    )
    ran = subprocess.run([sys.executable, "-c", script, *files], capture_output=True, text=True, check=True)
    assert ran.stdout.endswith("set()\n")


def test_a_tool_loop_in_a_trace_is_one_answer_with_the_cost_of_its_steps(files, tmp_path, capsys):
    lines = []
    for turn in range(50):
        messages = [{"role": "user", "content": f"Task {turn}"}]
        for step in range(3):
            outcome = {"score": float(step < 2), "output_tokens": 0}
            outcomes = {"cheap": outcome, DEAR: outcome}
            lines.append({"id": f"{turn}.{step}", "messages": messages[:], "input_tokens": 1000, "outcomes": outcomes})
            call = {"id": f"c{step}", "function": {"name": "search", "arguments": "{}"}}
            messages += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "Found"}]
    (trace := tmp_path / "agent.jsonl").write_text("\n".join(map(json.dumps, reversed(lines))))
    assert main([str(trace), *files[1:], "--json", "--audit-rate", "1", "--choices", str(tmp_path / "choices")]) == 0
    shown = json.loads(capsys.readouterr().out)
    assert [shown[name] for name in ("requests", "answers", "audits", "satisfaction")] == [150, 50, 50, 0]
    choices = [json.loads(line) for line in (tmp_path / "choices").read_text().splitlines()]
    assert all(each["audit"] == each["row"].endswith(".2") for each in choices)
    assert shown["cost_usd"] == pytest.approx(sum(0.001 if each["model"] == "cheap" else 0.01 for each in choices))


def test_a_file_may_name_a_model_as_its_provider_does(replay, tmp_path):
    expected = replay()
    (tmp_path / "slar.toml").write_text(CONFIG.replace("cheap = { ", 'cheap = { upstream_model = "mini-1", '))
    (tmp_path / "trace.csv").write_text((tmp_path / "trace.csv").read_text().replace(",cheap,", ",mini-1,"))
    assert replay() == expected
