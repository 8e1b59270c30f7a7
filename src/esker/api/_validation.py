"""`validate`: every finding in every file."""

from typing import Literal

from esker.api._document import Document, Folder
from esker.authoring.validate import broken_findings, pipeline_findings
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.contract.model import Record
from esker.publishing.scratch import traceless_folder
from esker.runs.upstreams import graph_findings
from esker.support.errors import ConfigError, Finding


class Found(Record):
    file: str
    line: int
    severity: Literal["error", "warning"]
    message: str


class ValidateDocument(Document):
    document: Literal["esker/validate/1"] = "esker/validate/1"
    pipelines: int
    findings: tuple[Found, ...]

    @property
    def exit_code(self) -> int:
        return int(any(found.severity == "error" for found in self.findings))


def validate(
    id: str | None = None, *, variables: dict[str, str] | None = None, project: Folder = None
) -> ValidateDocument:
    """Check the YAML, SQL, task graph and cadence of one pipeline, or of all. Nothing is fetched."""
    try:
        count, findings = _findings(Registry(find_project(project, variables)), id)
    except ConfigError as error:
        count, findings = int(id is not None), list(error.as_findings())
    found = (
        Found(
            file=f.where.file, line=f.where.line or 1, severity="warning" if f.warning else "error", message=f.message
        )
        for f in findings
    )
    return ValidateDocument(
        pipelines=count, findings=tuple(sorted(dict.fromkeys(found), key=lambda f: (f.file, f.line)))
    )


def _findings(registry: Registry, id: str | None) -> tuple[int, list[Finding]]:
    broken = [entry for entry in registry.broken if id in (None, entry.id)]
    pipelines = registry.pipelines if id is None else [] if broken else [registry.get(id)]
    findings = [finding for entry in broken for finding in broken_findings(registry.project, entry)]
    of_graph = graph_findings(registry)
    with traceless_folder() as scratch:
        for pipeline in pipelines:
            findings += [*of_graph.get(pipeline.id, ()), *pipeline_findings(registry, pipeline, scratch)]
    findings += [finding for entry in broken for finding in of_graph.get(entry.id or "", ())]
    return len(pipelines) + len(broken), findings
