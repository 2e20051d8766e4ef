import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from routing.config.percentages import format_share, parse_share, parse_target


@pytest.mark.parametrize("typed", [0.75, "0.75", ".75", "0,75", "75%", " 75 % ", "75,0\u00a0%"])
def test_a_target_reads_as_a_fraction_or_a_percentage(typed):
    assert parse_target(typed) == 0.75


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (75, "could be a fraction or a percentage"),
        ("75", 'write "75%" or 0.75'),
        ("0.75%", "could be meant as the fraction 0.75"),
        ("100%", "under 100%"),
        (0, "above 0%"),
        ("750%", "over 100%"),
        (-0.5, "not a share"),
        (float("nan"), "not a share"),
        (True, "not a share"),
    ],
)
def test_a_doubtful_target_is_refused_with_the_cause(typed, cause):
    with pytest.raises(ValueError, match=cause):
        parse_target(typed)


def test_a_rate_may_be_under_one_percent():
    assert parse_share("0.5%") == 0.005


def test_a_typed_1_is_doubtful_but_a_toml_1_is_a_whole():
    assert parse_share(1) == 1
    with pytest.raises(ValueError, match='write "1%" or 100%'):
        parse_share("1")


@settings(derandomize=True)
@given(st.floats(0, 1))
def test_a_shown_share_reads_back_exactly(share):
    assert parse_share(format_share(abs(share))) == share
