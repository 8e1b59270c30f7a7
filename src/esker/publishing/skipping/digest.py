"""The digest of all that decides a build's rows, its rejected rows and its messages.

It is published, so no secret goes into it. The options that only make a request are left out: they matter through
the files that come back. Templates and SQL count as they are filled in, so a var or the run date counts only if used.
"""

import hashlib
import json
import platform
import re
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import esker
from esker.build.incremental import Base
from esker.build.plan import Plan
from esker.config.definition import NO_EFFECT_ON_ROWS, secret_overrides, variables_used
from esker.config.pipeline import Pipeline
from esker.config.secrets import own_secrets
from esker.config.source import Source
from esker.config.templating import names_mentioned, texts_in
from esker.formats.registry import COMPRESSED
from esker.sources.chunks import Reading
from esker.sources.fetch.sql_since import row_limit
from esker.sources.inputs import Fetched
from esker.sources.prefetch import SourceFiles
from esker.sources.templates import filled
from esker.support.files import sha256_of

_ENGINES = ("duckdb", "pyarrow", "lxml", "python-calamine", "xlrd", "charset-normalizer", "tzdata")
# Both lists say what is left out, so that a new key counts until someone shows that it need not.
_OUTSIDE_THE_BUILD = {*NO_EFFECT_ON_ROWS, "checks", "strict", "accept", "fixture_date", "timezone", "tasks", "needs"}
_REQUEST = {
    *("url", "pipeline", "dataset", "database", "for_each", "method", "headers", "url_params", "json_body", "auth"),
    *("rate_limit", "paginate", "storage_options"),
}


def is_repeatable(pipeline: Pipeline) -> bool:
    """Whether the same files are sure to give the same build, as far as a digest without secrets can tell."""

    def is_open_ended(source: Source) -> bool:
        reads_env = any("env" in names_mentioned(text) for _, text in texts_in(_reading_options(source), ()))
        # Whether such a limit holds `since` back depends on the clock.
        is_limited = pipeline.incremental and source.database and row_limit(source.database.query)
        return bool(source.python or source.transform or reads_env or is_limited)

    return not any(map(is_open_ended, pipeline.named_sources.values()))


def _reading_options(source: Source) -> list[Any]:
    return [value for name, value in source if name not in _REQUEST]


def _is_shaped_by_secret(plan: Plan) -> bool:
    """Whether a secret `--var` is used outside the requests. It goes by name, since a template may alter the value."""
    project, pipeline = plan.project, plan.pipeline
    if not project.overrides:
        return False
    options = [[*_reading_options(source), source.for_each] for source in pipeline.named_sources.values()]
    query = pipeline.query_path.read_text("utf-8", "replace") if pipeline.query_path else pipeline.query
    texts = [text for _, text in texts_in([options, pipeline.fields, pipeline.where, query], ())]
    return not secret_overrides(project, pipeline).isdisjoint(variables_used(project, texts))


def build_digest(plan: Plan, base: Base | None, sources: SourceFiles) -> str | None:
    """None if it would have to cover a secret."""
    project, pipeline = plan.project, plan.pipeline
    if _is_shaped_by_secret(plan):
        return None
    statements = [*plan.expressions.values(), plan.where, plan.query]
    files = {name: list(sources.files(name)) for name in sources.readings}
    folders = [file.folder for name in files if sources.readings[name].source.columns_from_path for file in files[name]]
    terms = [
        software_digest(),
        project.settings.model_dump(mode="json", include={"limits", "memory_limit"}),
        pipeline.model_dump(mode="json", exclude_unset=True, exclude={*_OUTSIDE_THE_BUILD, "source", "sources"}),
        # `source` and `sources: {source: ...}` have one name, but differ in their null_values and lineage.
        bool(pipeline.source),
        [(each.sql, dict(each.values)) for each in statements if each],
        dict(plan.scope.extra),
        base and (base.name, sha256_of(base.path)),
        {name: list(_source_terms(reading, files[name])) for name, reading in sources.readings.items()},
        folders,
    ]
    text, secrets = json.dumps(terms, default=repr), own_secrets(project, pipeline, plan.scope)
    if any(secrets.mask(folder) != folder for folder in folders):
        return None
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def _source_terms(reading: Reading, files: Sequence[Fetched]) -> Iterator[Any]:
    source, values = reading.source, None
    # All that reading knows of the request.
    yield len(source.url or ()), bool(source.paginate), bool(reading.override), list(source.for_each)
    yield bool(source.pipeline or source.dataset)
    if not files:
        # Its number marks still apply to all fields.
        yield source.model_dump(mode="json", exclude_unset=True, exclude=_REQUEST)
    for file in files:
        if file.values != values:
            values = file.values
            yield values, filled(reading, values).source.model_dump(mode="json", exclude_unset=True, exclude=_REQUEST)
        # The rest of the name may be a secret, and only this part suggests a format.
        extension = re.findall(r"\.\w{1,10}$", COMPRESSED.sub("", file.name))
        format = file.format and file.format.name
        yield file.address, file.sha256, file.label, extension, file.content_type, format, file.continues


@cache
def software_digest() -> str:
    """Of Esker's own code, since two commits may have one version number, and of the engines under it."""
    root = Path(esker.__file__).parent
    code = sorted((path.relative_to(root).as_posix(), sha256_of(path)) for path in root.rglob("*.py"))
    machine = platform.python_version(), platform.system(), platform.machine()
    return hashlib.sha256(json.dumps([code, machine, *map(version, _ENGINES)]).encode()).hexdigest()
