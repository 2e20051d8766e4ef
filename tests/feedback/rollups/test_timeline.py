from datetime import timedelta

import numpy as np
import pytest

from feedback.rollups.buckets import DAY
from feedback.rollups.timeline import Axis, timelines
from feedback.settling.settle import settle
from routing import clock
from tests.support.making import edit, make_decisions


@pytest.mark.parametrize("hours", [0.25, 1, 6, 24, 7 * 24, 30 * 24, 400 * 24])
def test_steps_and_windows_equal_the_raw_log(task, hours):
    edit(task, window_days=3)
    now, ages = clock.now(), np.geomspace(1, 20 * DAY, 25)
    made = [each for age in ages for each in make_decisions(task, 1, at=now - timedelta(seconds=age))]
    settle()
    axis = Axis.over(now - timedelta(hours=hours), now, now=now, steps=125)
    timeline, times = timelines([task], axis)[task.pk], np.array([each.created_at.timestamp() for each in made])
    assert timeline.per_step(timeline.totals, "requests").tolist() == np.histogram(times, axis.edges)[0].tolist()
    windows = zip(axis.window_starts(3), axis.edges[1:], strict=True)
    assert timeline.per_window("requests").tolist() == [sum((start <= times) & (times < end)) for start, end in windows]
