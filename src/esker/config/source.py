"""A pipeline's `source`: where its records come from, and how they are read and reshaped."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator

from esker.config.project import FreeForm
from esker.config.yaml_file import free_form
from esker.contract.names import Identifier
from esker.formats.names import fold
from esker.formats.options import ReadOptions
from esker.formats.registry import FORMATS
from esker.support.models import SCALAR, Text, Texts, Written, as_list, key

if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = Literal[tuple(FORMATS)]


class Database(Written):
    url: Text = key("A SQLAlchemy URL.", ...)
    query: Text = key("The SELECT whose rows are read.", ...)


class OAuth2(Written):
    token_url: Text = key("The address that gives out access tokens.", ...)
    client_id: Text = key("The client's id.", ...)
    client_secret: Text = key("The client's secret.", ...)
    scope: Texts = key("The scopes to ask for.", ())


class Auth(Written):
    bearer: Text | None = key("A bearer token.")
    user: Text | None = key("The user name for Basic authentication.")
    password: Text | None = key("The password for Basic authentication.")
    oauth2: OAuth2 | None = key("OAuth 2 client credentials, for which a token is fetched and renewed.")


class Paginate(Written):
    by: Literal["next_url", "link_header", "cursor", "page", "offset"] = key("How the next page is found.", ...)
    next: Text | None = key("The path of the next address or cursor in a reply.")
    param: Text | None = key("The query parameter, or path in json_body, that carries the cursor, page or offset.")
    in_: Literal["query", "body"] = key("Where `param` is sent.", "query", alias="in")
    start: int | None = key("The first page number (default 1) or offset (default 0).")
    has_more: Text | None = key("The path of a value that is false on the last page.")


class Split(Written):
    column: Text = key("The column whose cells are split.", ...)
    separator: Text = key("The text between the parts.", ...)
    into: Texts = key("The new columns, one for each part.", ...)


def _group_names(pattern: str | None) -> list[str]:
    """The named groups of a regular expression, which may still be a template."""
    return re.findall(r"(?<!\\)\(\?P<(\w+)>", pattern or "")


class Explode(Written):
    short_key = "path"

    path: Text = key("The path of the list.", ...)
    separator: Text | None = key("Explode a text, into the parts between these separators.")
    index: Text | None = key("A column for each item's position, from 1.")
    keep_empty: bool = key("Give one row of nulls for a record whose list is empty.", False)


class Unpivot(Written):
    keep: Texts = key("The columns that stay as they are.", ())
    name: Text = key("The new column that holds the name of each other column.", "name")
    value: Text = key("The new column that holds its cell.", "value")
    match: Text | None = key("Unpivot only the columns whose whole name fits this; its named groups are columns.")
    beside: Text | None = key("The new column that holds the cell to its right, if that one's column has no name.")
    keep_nulls: bool = key("Give a row for empty cells too.", False)

    @property
    def groups(self) -> list[str]:
        """The named groups of `match` that become columns: those whose name no other key gives to one."""
        return [name for name in _group_names(self.match) if name not in (self.name, self.value, *self.keep)]

    @property
    def made_columns(self) -> list[str]:
        return [self.name, self.value, *self.groups, *filter(None, [self.beside])]


class Span(Written):
    """The values of one `for_each` name: a list, a range of whole numbers, or a field of another pipeline."""

    values: Texts | None = key("The values; usually written as a plain list.")
    from_: Text | None = key("The first number.", alias="from")
    to: Text | None = key("The last number.")
    pipeline: Text | None = key("Another pipeline's id, whose output has the values.")
    field: Text | None = key("The field of that pipeline whose distinct values are taken.")

    @classmethod
    def expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"values": as_list(value)}

    @classmethod
    def short_form(cls) -> dict[str, Any]:
        return {"anyOf": [SCALAR, {"type": "array", "items": SCALAR}]}


class _Origin(Written):
    """The keys that say which files or records a source has."""

    url: Texts | None = key("A path, glob, http(s) or fsspec URL, or a list of them.")
    pipeline: Text | None = key("Another pipeline's id: its local output.")
    dataset: Text | None = key("A hub reference, through esker.lock if it is listed there.")
    database: Database | None = key("A query on a database.")
    python: Text | None = key("file.py:function, beside the pipeline, which yields dicts.")

    format: FormatName | None = key("Default: by extension, else content type, else first bytes.")
    member: Text | None = key("A glob over the names inside a zip or tar.")


class Source(ReadOptions, _Origin):
    """Where records come from. It has exactly one of url, pipeline, dataset, database and python."""

    allow_empty: bool = key("Read an empty file as a batch of no records.", False)
    null_values: Texts = key("Texts that mean null, for all fields.", ())
    decimal_mark: Literal[".", ","] | None = key("The decimal mark, for all fields.")
    thousands_mark: Literal[".", ",", " ", "'", ""] | None = key("The thousands mark, for all fields.")
    extra_columns: Literal["ignore", "warn", "fail"] = key("What a column that nothing reads does.", "ignore")

    columns_from_path: Text | None = key("A regular expression on each file's address; its named groups are columns.")
    transform: Text | None = key("file.py:function: one record in; a dict, a list of dicts or None out.")
    sections: Text | None = key("The new column for headings: rows with only their first cell filled.")
    fill_down: Texts = key("Columns in which an empty cell takes the one above.", ())
    split: Split | None = key("Several columns from one.")
    explode: Explode | None = key("One row for each item of a list, or each part of a text.")
    unpivot: Unpivot | None = key("One row for each cell of a wide table.")
    for_each: dict[Identifier, Span] = key("One fetch for each value, which is also a column.", {})

    method: Text = key("The HTTP method. With json_body the default is POST.", "GET")
    headers: dict[str, Text] = key("HTTP headers, sent only to the address's own origin.", {})
    url_params: dict[str, Texts] = key("Query parameters, merged with the URL's own.", {})
    json_body: Annotated[Any, BeforeValidator(free_form)] = key("A request body, sent as JSON.")
    auth: Auth | None = key("{bearer}, {user, password} or {oauth2}.")
    rate_limit: Text | None = key("The most requests, such as 10/s.")
    paginate: Paginate | None = key("How to get the following pages.")
    storage_options: FreeForm = key("Options for fsspec.", {})

    @property
    def for_each_pipelines(self) -> dict[str, str]:
        """The `for_each` names whose values come from another pipeline, each with that pipeline's id."""
        return {name: span.pipeline for name, span in self.for_each.items() if span.pipeline}

    @property
    def path_columns(self) -> list[str]:
        return _group_names(self.columns_from_path)

    @property
    def file_columns(self) -> list[str]:
        """The added columns that have one value for a whole file."""
        return [*self.for_each, *self.path_columns]

    @property
    def made_by(self) -> dict[str, list[str]]:
        """The columns that each option adds, in the order of the steps."""
        return {
            "for_each": list(self.for_each),
            "columns_from_path": self.path_columns,
            "sections": [] if self.sections is None else [self.sections],
            "split": list(self.split.into) if self.split else [],
            "explode": [self.explode.index] if self.explode and self.explode.index else [],
            "unpivot": self.unpivot.made_columns if self.unpivot else [],
        }

    @property
    def made_columns(self) -> list[str]:
        return [name for names in self.made_by.values() for name in names]

    def column_behind(self, name: str) -> str:
        """The file's column that a column is a part of, under `split`; else the column itself."""
        return self.split.column if self.split and fold(name) in map(fold, self.split.into) else name

    @property
    def reshapes_each_file(self) -> bool:
        """Whether a step remembers earlier records of a file, or names the file in its messages."""
        steps = self.columns_from_path, self.transform, self.sections, self.fill_down, self.split, self.explode
        return any(steps)
