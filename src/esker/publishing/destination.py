"""The hub that a pipeline publishes to, and the name that it has there."""

from dataclasses import dataclass

from esker.config.addresses import is_http
from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.contract.references import BadReference, Dataset
from esker.contract.schema_json import schema_json
from esker.hub.backends.table import open_hub
from esker.hub.compatibility_gate import Verdict, judge
from esker.hub.errors import NotSignedIn
from esker.hub.protocol import Hub
from esker.publishing.job import Job


@dataclass(frozen=True)
class Destination:
    hub: Hub
    dataset: Dataset

    @classmethod
    def of(cls, job: Job) -> "Destination":
        return destination(job.project, job.pipeline, job.options.owner)

    def verdict(self, pipeline: Pipeline) -> Verdict:
        schema = schema_json(pipeline.shape).encode()
        return judge(self.hub, self.dataset, self.hub.state(self.dataset), pipeline.version, schema)


def destination(project: Project, pipeline: Pipeline, owner: str | None = None, hub: Hub | None = None) -> Destination:
    if owner is not None and (problem := project.owner_problem(owner)):
        raise BadReference(f"--owner: {problem}")
    hub = hub or open_hub(project, may_be_new=True)
    if not (handle := owner or pipeline.owner or project.owner or hub.handle()):
        hint = "this hub has no accounts: set owner in esker.yaml, or pass --owner"
        raise NotSignedIn(None if is_http(hub.url) else hint)
    try:
        return Destination(hub, Dataset(handle, pipeline.id))
    except BadReference as error:
        raise BadReference(error.message, remedy=error.remedy, where=pipeline.at("id")) from None
