from routing.models import Task
from tests.support.alerting import make_alert
from tests.support.console import text_of
from tests.support.making import edit, make_decisions, make_model

PAGE = "/tasks/support/"


def test_an_operator_pins_from_an_alert_and_unpins_from_the_task(operator, task, small):
    alert = make_alert(task).get_absolute_url()
    assert "Pin to large, the safe model" in text_of(operator.get(alert))
    assert operator.post(f"{PAGE}pin/", {"model": small.pk, "next": alert})["Location"] == alert
    assert {each.model_id for each in make_decisions(Task.objects.get(), 5)} == {small.pk}
    assert all(words in text_of(operator.get(PAGE)) for words in ("Pinned to small", "Unpin"))
    assert operator.post(f"{PAGE}pin/", {"model": "", "next": "//elsewhere.test/"})["Location"] == PAGE
    assert (Task.objects.get().pinned_model, str(Task.history.first().history_user)) == (None, "operators")


def test_only_an_operator_pins_and_only_to_a_working_model_of_the_pool(operator, reviewer, task, small):
    assert reviewer.post(f"{PAGE}pin/", {"model": small.pk}).status_code == 403
    edit(small, enabled=False)
    for sent in ({"model": small.pk}, {"model": make_model("stranger").pk}, {}):
        assert "Nothing was changed" in text_of(operator.post(f"{PAGE}pin/", sent, follow=True))
    assert Task.objects.get().pinned_model is None


def test_a_pin_to_a_model_that_is_off_says_that_it_is_not_in_force(viewer, task, small):
    edit(task, pinned_model=small)
    edit(small, enabled=False)
    make_decisions(task, 1)
    page = text_of(viewer.get(PAGE))
    assert "Pin not in force: small is switched off" in page and "All traffic goes to" not in page
    assert "pin not in force" in text_of(viewer.get("/"))
