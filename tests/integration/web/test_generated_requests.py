"""schemathesis generates valid and invalid requests from the OpenAPI document."""

import sys

import pytest
import schemathesis
from hypothesis import given, settings
from schemathesis.checks import not_a_server_error

from tests.support.web import AUTHORIZATION, create_client


def send_generated_requests(operation, existing_names):
    strategies = [operation.as_strategy(mode) for mode in schemathesis.GenerationMode]

    @settings(max_examples=40)
    @given(case=strategies[0] | strategies[1])
    def send_request(case):
        case.call_and_validate(headers=AUTHORIZATION, checks=[not_a_server_error])
        # Generated names rarely exist, so the request is repeated with ones that do.
        for parameters in filter(None, (case.path_parameters, case.query)):
            parameters.update(
                (key, existing_names[key]) for key in existing_names.keys() & parameters
            )
        case.call_and_validate(headers=AUTHORIZATION, checks=[not_a_server_error])

    send_request()


@pytest.mark.slow
def test_no_request_causes_a_server_error(driver, trained, subtests):
    existing_names = {"device": "golem", "study": "alarm", "shot": trained.train_shot, "run": "1"}
    with create_client(driver.root, fusion_command=[sys.executable, "-c", ""]) as client:
        schema = schemathesis.openapi.from_url(str(client.base_url.join("/openapi.json")))
        operations = [result.ok() for result in schema.get_all_operations()]
        assert len(operations) > 15
        for operation in operations:
            with subtests.test(operation.label):
                send_generated_requests(operation, existing_names)
