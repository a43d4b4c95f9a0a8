"""Reads what a server sent with the reference libraries. The CLI's tests give it the file."""

import json
import sys
import typing
from enum import Enum
from pathlib import Path
from typing import Any

import attrs
from openlineage.client.generated import (
    base,
    error_message_run,
    job_type_job,
    nominal_time_run,
    output_statistics_output_dataset,
    parent_run,
    tags_run,
)
from openlineage.client.serde import Serde
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

FACETS: dict[str, type] = {
    "errorMessage": error_message_run.ErrorMessageRunFacet,
    "jobType": job_type_job.JobTypeJobFacet,
    "nominalTime": nominal_time_run.NominalTimeRunFacet,
    "outputStatistics": output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet,
    "parent": parent_run.ParentRunFacet,
    "tags": tags_run.TagsRunFacet,
}


class Loader:
    """Builds the library's classes from JSON, since it has no reader of its own."""

    def __init__(self) -> None:
        self.facets: set[str] = set()

    def load(self, kind: Any, value: Any) -> Any:
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if type(None) in arguments:
            return self.load(arguments[0], value)
        if origin is list:
            return [self.load(arguments[0], item) for item in value]
        if origin is dict:
            return {name: self.facet(name, arguments[1], facet) for name, facet in value.items()}
        if issubclass(kind, Enum):
            return kind(value)
        if attrs.has(kind):
            return self.instance(kind, value)
        assert isinstance(value, kind), f"{value!r} is no {kind}"
        return value

    def facet(self, name: str, family: type, value: Any) -> Any:
        assert issubclass(FACETS[name], family), f"{name} is no {family}"
        self.facets.add(name)
        return self.instance(FACETS[name], value)

    def instance(self, kind: type, value: Any) -> Any:
        hints = typing.get_type_hints(kind)
        fields = {key: item for key, item in value.items() if not key.endswith("schemaURL")}
        return kind(**{key.lstrip("_"): self.load(hints[key], it) for key, it in fields.items()})


def pruned(value: Any) -> Any:
    """Without the empty lists and objects, which the library adds."""
    if isinstance(value, dict):
        return {key: pruned(item) for key, item in value.items() if item not in ({}, [])}
    if isinstance(value, list):
        return [pruned(item) for item in value]
    return value


def check_signature(secret: str, request: Any) -> None:
    webhook = Webhook(secret)
    alert = webhook.verify(request["body"], request["headers"])
    assert alert["id"] == request["headers"]["webhook-id"]
    try:
        webhook.verify(request["body"] + " ", request["headers"])
    except WebhookVerificationError:
        return
    raise AssertionError("a body that was changed verifies too")


def main() -> None:
    sent = json.loads(Path(sys.argv[1]).read_bytes())
    for request in sent["webhooks"]:
        check_signature(sent["secret"], request)
    loader = Loader()
    events = [json.loads(request["body"]) for request in sent["events"]]
    for event in events:
        # The library writes its own schema URLs, so this checks ours too.
        written = json.loads(Serde.to_json(loader.load(base.RunEvent, event)))
        assert pruned(written) == pruned(event), f"{event} came back as {written}"
    parent = loader.load(parent_run.ParentRunFacet, json.loads(sent["context"])["parent"])
    assert parent.run.runId in [event["run"]["runId"] for event in events]
    facets = " ".join(sorted(loader.facets))
    print(f"{len(sent['webhooks'])} signatures, {len(events)} events, the facets {facets}")


if __name__ == "__main__":
    main()
