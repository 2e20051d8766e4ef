import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from feedback.settling.settle import settle

CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]


def test_no_generated_request_gives_a_server_error_or_an_undocumented_reply(api, web):
    schema = schemathesis.openapi.from_url(f"{web.url}/api/v1/openapi.json")
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 10
    for operation in operations:
        modes = [GenerationMode.POSITIVE, *[GenerationMode.NEGATIVE] * (operation.method == "post")]
        for mode in modes:

            @given(operation.as_strategy(generation_mode=mode))
            @settings(max_examples=15, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
            def check(case):
                if isinstance(case.body, dict) and isinstance(case.body.get("task"), str):
                    case.body["task"] = "support"  # Or nearly every request would end at "no such task".
                case.call_and_validate(headers={"Authorization": f"Bearer {api.secret}"}, checks=CHECKS)

            check()
    settle()  # Whatever was accepted can also be counted.
