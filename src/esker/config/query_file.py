"""A pipeline's `query_file`: its SQL once the template is filled in, and the lines that errors point at."""

import re

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.templating import Scope
from esker.support.encoding import decode
from esker.support.errors import ConfigError, Finding, Location

_TEMPLATE_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)
# What SQL's errors quote: "name", 'name', $name or name().
_QUOTED = re.compile(r"""["']([^"']+)["']|(\$\w+)|(\w+)\(\)""")


def query_text(project: Project, pipeline: Pipeline, scope: Scope) -> str | None:
    """The pipeline's SQL, from `query` or from `query_file`."""
    if not (path := pipeline.query_path):
        return pipeline.query
    try:
        template = decode(path.read_bytes())
    except (OSError, UnicodeDecodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        message = f"query_file: {pipeline.query_file} cannot be read: {reason}"
        raise ConfigError.of([Finding(pipeline.at("query_file"), message)]) from error
    template = _TEMPLATE_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n") or " ", template)
    return scope.render_query(template, project.shown(path))


def query_location(project: Project, pipeline: Pipeline, message: str) -> Location:
    """Where an error in the query is. In a file, that is the first line with what the message quotes."""
    if not (path := pipeline.query_path):
        return pipeline.at("query")
    lines = [line.partition("--")[0] for line in path.read_text("utf-8", "replace").split("\n")]
    words = [rf"(?<!\w){re.escape(''.join(groups))}(?!\w)" for groups in _QUOTED.findall(message)]
    found = (number for word in words for number, line in enumerate(lines, 1) if re.search(word, line, re.IGNORECASE))
    return Location(project.shown(path), next(found, 1))
