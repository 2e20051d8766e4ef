from feedback.admin.alerts import AlertAdmin, DeliveryAdmin
from feedback.admin.channels import ChannelAdmin
from feedback.admin.exclusions import ExclusionAdmin
from feedback.admin.planned_tasks import PlannedTaskAdmin

__all__ = ["AlertAdmin", "ChannelAdmin", "DeliveryAdmin", "ExclusionAdmin", "PlannedTaskAdmin"]
