"""The patterns of names. Each is matched whole before a name is trusted or becomes a path."""

import re
from typing import Annotated, Any

from pydantic import WithJsonSchema

from esker.support.models import rule

DATASET_ID = re.compile(r"[a-z][a-z0-9_]*(\.[a-z0-9][a-z0-9_]*)+")
PIPELINE_ID = re.compile(r"[A-Za-z][A-Za-z0-9_.]*")
HANDLE = re.compile(r"(?=.{1,39}$)[a-z0-9](-?[a-z0-9])*")
VERSION = re.compile(r"(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)")
IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

DATASET_ID_FORM = "a dataset id: lower-case words joined by dots, such as us.sec.companies"
HANDLE_FORM = "a handle: at most 39 lower-case letters, digits and single hyphens"


def published_as(pattern: re.Pattern[str]) -> WithJsonSchema:
    schema: dict[str, Any] = {"type": "string", "pattern": f"^(?:{pattern.pattern})$"}
    return WithJsonSchema(schema)


DatasetId = Annotated[str, rule(DATASET_ID.fullmatch, DATASET_ID_FORM), published_as(DATASET_ID)]
PipelineId = Annotated[
    str, rule(PIPELINE_ID.fullmatch, "an id: a letter, then letters, digits, _ and ."), published_as(PIPELINE_ID)
]
Handle = Annotated[str, rule(HANDLE.fullmatch, HANDLE_FORM), published_as(HANDLE)]
VersionText = Annotated[
    str, rule(VERSION.fullmatch, "a version: MAJOR.MINOR.PATCH without leading zeros"), published_as(VERSION)
]
Identifier = Annotated[
    str,
    rule(IDENTIFIER.fullmatch, "a name: letters, digits and _, not starting with a digit"),
    published_as(IDENTIFIER),
]
