from typing import Any

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models as db
from simple_history.models import HistoricalRecords

from routing.models.language_model import LanguageModel

SHARE = [MinValueValidator(0), MaxValueValidator(1)]


class StoreText(db.TextChoices):
    AUDITED = "audited", "Audited decisions only"
    ALL = "all", "All decisions"
    NONE = "none", "None"


class Task(db.Model):
    slug = db.SlugField(max_length=100, unique=True, help_text="The name that applications send.")
    max_drop = db.FloatField(
        "largest drop",
        null=True,
        blank=True,
        validators=[MinValueValidator(0), MaxValueValidator(0.5)],
        help_text="How many points satisfaction may be under the safe model's. Give this or a target.",
    )
    target = db.FloatField(
        null=True, blank=True, validators=SHARE, help_text="The share of answers that must satisfy their user."
    )
    models = db.ManyToManyField(LanguageModel, related_name="tasks", verbose_name="pool")
    safe_model = db.ForeignKey(
        LanguageModel,
        db.PROTECT,
        related_name="+",
        help_text="The model in use today. It serves the control group, and all traffic while there is no evidence.",
    )
    pinned_model = db.ForeignKey(
        LanguageModel, db.PROTECT, null=True, blank=True, related_name="+", help_text="Sends all traffic to one model."
    )
    rollout = db.FloatField(
        default=1.0,
        validators=SHARE,
        help_text="The share of conversations that the router decides. The rest is a control group on the safe model.",
    )
    audit_rate = db.FloatField(
        default=0.05, validators=SHARE, help_text="The largest share of decisions drawn for audit in the long run."
    )
    ratings_are_random = db.BooleanField(
        default=False, help_text="Only if happy and unhappy users are equally likely to rate: thumbs count as audits."
    )
    feedback_wait_s = db.FloatField(
        "feedback wait",
        default=900,
        validators=[MinValueValidator(0), MaxValueValidator(30 * 86400)],
        help_text="Seconds until silence counts as evidence. Later feedback still counts.",
    )
    window_days = db.PositiveIntegerField(
        "SLA window", default=30, validators=[MinValueValidator(1), MaxValueValidator(366)], help_text="In days."
    )
    store_text = db.CharField(
        max_length=10, choices=StoreText, default=StoreText.AUDITED, help_text="Whose prompt and response to keep."
    )
    text_days = db.PositiveIntegerField(
        "keep text for", default=30, validators=[MinValueValidator(1), MaxValueValidator(3660)], help_text="In days."
    )
    monthly_budget_usd = db.FloatField(
        "monthly budget",
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
        help_text="USD. Raises an alert when spend is heading past it; never stops traffic.",
    )
    report_tag = db.CharField(
        "tag for the report",
        max_length=64,
        blank=True,
        help_text="The name of a request tag, such as customer. The report breaks spend down by its values.",
    )
    judge_model = db.ForeignKey(
        LanguageModel, db.PROTECT, null=True, blank=True, related_name="+", help_text="Gives verdicts on the audits."
    )
    judge_rubric = db.TextField(blank=True, max_length=10_000, help_text="What a satisfying answer looks like.")
    judge_daily_cap_usd = db.FloatField(
        "judge's daily cap",
        default=5.0,
        validators=[MinValueValidator(0)],
        help_text="USD per UTC day, trials included.",
    )
    trials = db.BooleanField(
        null=True,
        blank=True,
        help_text="Other models also answer some audited gateway requests, for the judge alone. "
        "Unless you choose, they are on while the rollout is above 0.",
    )
    answer_pattern = db.CharField(
        max_length=200,
        blank=True,
        help_text="A regular expression that finds a reply's final answer. Replies with the same one agree.",
    )
    cascade = db.BooleanField(
        default=False,
        help_text="The router may read a cheap draft and replace it, where it learns that this pays.",
    )
    cascade_streams = db.BooleanField(
        "hold streams back",
        default=False,
        help_text="Streamed requests cascade too. A draft's first token then waits until the draft is whole.",
    )
    verifier_model = db.ForeignKey(
        LanguageModel,
        db.PROTECT,
        null=True,
        blank=True,
        related_name="+",
        help_text="Reads drafts in a cascade, where its opinion proves to be worth its price.",
    )
    judge_revision = db.PositiveIntegerField(default=0, editable=False)
    first_counted_revision = db.PositiveIntegerField(
        default=0, editable=False
    )  # Earlier judges' verdicts do not count.
    retired = db.BooleanField(default=False, help_text="A retired task takes no requests and keeps its history.")

    history = HistoricalRecords(m2m_fields=[models])

    class Meta:
        ordering = ["slug"]
        constraints = [
            db.CheckConstraint(
                condition=db.Q(target__gt=0, target__lt=1),
                name="target_is_a_share",
                violation_error_message="A target lies above 0% and below 100%.",
            ),
            db.CheckConstraint(
                condition=db.Q(target=None, max_drop__isnull=False) | db.Q(target__isnull=False, max_drop=None),
                name="target_or_drop",
                violation_error_message="Give either a target or a largest drop, and not both.",
            ),
        ]

    def __str__(self) -> str:
        return self.slug

    def save(self, *args: Any, **kwargs: Any) -> None:
        if stored := Task.objects.filter(pk=self.pk).first():
            # Another judge errs in other ways, so it gets a record of its own. Past verdicts go on counting.
            replaced = self.judge_model_id is not None and self.judge_model_id != stored.judge_model_id
            afresh = vars(self).pop("_judge_afresh", False)
            self.judge_revision = stored.judge_revision + (replaced or afresh)
            self.first_counted_revision = self.judge_revision if afresh else stored.first_counted_revision
        super().save(*args, **kwargs)

    def start_judge_afresh(self) -> None:
        """From the next save, the judge's verdicts so far no longer count in the SLA window."""
        vars(self)["_judge_afresh"] = True

    @property
    def pin_in_force(self) -> bool:
        """While the pinned model is switched off, the task is routed as if it had no pin."""
        pinned = self.pinned_model_id
        return pinned is not None and any(model.pk == pinned and model.available for model in self.models.all())

    @property
    def trials_are_on(self) -> bool:
        return self.rollout > 0 if self.trials is None else self.trials

    @property
    def judges_unseen_replies(self) -> bool:
        """Trials and replaced drafts need a judge, audits to ride on, and leave to keep text until they are read."""
        judged = self.judge_model_id is not None and self.audit_rate > 0 and self.judge_daily_cap_usd > 0
        wanted = self.trials_are_on or self.cascade
        return wanted and judged and self.pinned_model_id is None and self.store_text != StoreText.NONE

    @property
    def runs_trials(self) -> bool:
        return self.trials_are_on and self.judges_unseen_replies

    def stores_text(self, *, audited: bool) -> bool:
        return self.store_text == StoreText.ALL or (audited and self.store_text == StoreText.AUDITED)
