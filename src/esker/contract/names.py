"""The patterns of names. Each is matched whole before a name is trusted or becomes a path."""

import re
from typing import Annotated

from pydantic import AfterValidator, WithJsonSchema

from esker.support.models import rule

DATASET_ID = re.compile(r"[a-z][a-z0-9_]*(\.[a-z0-9][a-z0-9_]*)+")
PIPELINE_ID = re.compile(r"[A-Za-z][A-Za-z0-9_.]*")
HANDLE = re.compile(r"(?=.{1,39}$)[a-z0-9](-?[a-z0-9])*")
VERSION = re.compile(r"(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)")
IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

DATASET_ID_FORM = "a dataset id: lower-case words joined by dots, such as us.sec.companies"
HANDLE_FORM = "a handle: at most 39 lower-case letters, digits and single hyphens"


def matching(pattern: re.Pattern[str] | str, expected: str) -> tuple[AfterValidator, WithJsonSchema]:
    """The annotations of a text that must match the pattern whole: its validator and its JSON Schema."""
    whole = re.compile(pattern)
    return rule(whole.fullmatch, expected), WithJsonSchema({"type": "string", "pattern": f"^(?:{whole.pattern})$"})


DatasetId = Annotated[str, *matching(DATASET_ID, DATASET_ID_FORM)]
PipelineId = Annotated[str, *matching(PIPELINE_ID, "an id: a letter, then letters, digits, _ and .")]
Handle = Annotated[str, *matching(HANDLE, HANDLE_FORM)]
VersionText = Annotated[str, *matching(VERSION, "a version: MAJOR.MINOR.PATCH without leading zeros")]
Identifier = Annotated[str, *matching(IDENTIFIER, "a name: letters, digits and _, not starting with a digit")]
