import pytest

from routing import formatting


@pytest.mark.parametrize(
    ("amount", "text"),
    [
        (None, "–"),
        (-3e-15, "$0"),
        (0.0000432, "$0.000043"),
        (0.0996, "$0.10"),
        (12.5, "$12.50"),
        (-0.004, "−$0.0040"),
        (999.999, "$1,000"),
        (123_456.7, "$123,457"),
        (999_999.9, "$1M"),
        (2_340_000_000, "$2.34B"),
    ],
)
def test_dollars_keep_their_leading_figures_at_any_size(amount, text):
    assert formatting.usd(amount) == text


def test_counts_are_exact_until_they_get_long():
    assert [formatting.compact(count) for count in (99_999, 123_456, 999_700)] == ["99,999", "123k", "1M"]


def test_a_shortfall_too_small_to_show_keeps_its_sign():
    assert (formatting.points(-0.0001), formatting.percent(-0.0001)) == ("−0.0", "0.0%")


def test_a_share_never_rounds_to_all_or_none():
    assert [formatting.percent(share, 0) for share in (0, 0.004, 0.996, 1)] == ["0%", "<1%", ">99%", "100%"]


def test_durations_take_a_fitting_unit():
    texts = [formatting.duration(seconds) for seconds in (0.25, 2.5, 90, 600, 7200, 300_000)]
    assert texts == ["250 ms", "2.5 s", "90 s", "10 min", "2 h", "3 days"]
