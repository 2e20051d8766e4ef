import logging

from slarconsole.server import repeated_logs


def test_a_lasting_fault_is_logged_once_a_minute_with_its_count_and_hides_no_other(caplog, monkeypatch):
    logger = logging.Logger("faults")
    logger.addHandler(caplog.handler)
    logger.addFilter(repeated_logs.OncePerMinute())

    def fail(number):
        try:
            raise OSError(28, "No space left on device", f"file-{number}")
        except OSError:
            logger.exception("Job %s failed", number)

    for number in range(100):
        fail(number)
        logger.error("Task %s goes unlogged", number % 2)
    monkeypatch.setattr(repeated_logs, "QUIET_S", 0)
    fail(100)
    assert caplog.messages == [
        "Job 0 failed",
        "Task 0 goes unlogged",
        "Task 1 goes unlogged",
        "Job 100 failed (and 99 more like it since it was logged)",
    ]
