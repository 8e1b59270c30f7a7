"""Keeps a template's value inside the part of an address, or the SQL literal, that it is written in.

A filled-in template comes as pieces: the even ones are the template's own text, and the odd ones are values.
"""

import glob
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from esker.config.addresses import is_http

# fsspec hands the passwords of these protocols to the server without decoding them.
_PASSWORD = re.compile(r"\s*(?!(?:s?ftp|ssh|smb|(?:web)?hdfs):)[\w+.\0-]+://[^/:\s]*:([^/?#\s]*)@")
_NOT_YET_ESCAPED = re.compile(r"(?:(?!%[0-9A-Fa-f]{2}).)+", re.DOTALL)


def url_from(pieces: Sequence[str]) -> str:
    """Values in a URL's password are percent-encoded. Any other text is just joined."""
    outline = ["\0" if place % 2 else piece for place, piece in enumerate(pieces)]
    found = _PASSWORD.match("".join(outline))
    password = range(*found.span(1)) if found else range(0)
    return "".join(
        _percent_encoded(piece) if place % 2 and len("".join(outline[:place])) in password else piece
        for place, piece in enumerate(pieces)
    )


def address_from(pieces: Sequence[str], data: Collection[str]) -> str:
    """`url_from`, with the values that came from `data` escaped wherever they stand. Raises ValueError."""
    escaped = list(pieces)
    for place in range(1, len(pieces), 2):
        if pieces[place] in data:
            escaped[place] = _kept_in_address(pieces[place], "".join(pieces[:place]), "".join(pieces[place + 1 :]))
    return url_from(escaped)


def _kept_in_address(value: str, before: str, after: str) -> str:
    if is_http(value) and not (before + after).strip():
        return value
    if is_http(before.lstrip()):
        if value not in (".", "..") or "?" in before:
            return quote(value, safe="")
    elif ".." not in re.split(r"[/\\]", value) and not re.search(r"^[/~]|://|::", value):
        return glob.escape(value)
    raise ValueError(f"the value {value!r} would lead out of its place in the address")


def _percent_encoded(value: str) -> str:
    return _NOT_YET_ESCAPED.sub(lambda run: quote(run[0], safe="", errors="surrogateescape"), value)


# What opens a literal, a quoted name or a comment, by SQLAlchemy's name for the database.
_OPENERS = {
    "mysql": r"""['"`#]|--(?=\s)|/\*""",
    "postgresql": r"""(?<![\w$])(?:[eE]'|\$(?:[^\W\d]\w*)?\$)|['"]|--|/\*""",
    "sqlite": r"""['"`\[]|--|/\*""",
    "mssql": r"""['"\[]|--|/\*""",
}
_STANDARD_OPENERS = r"""['"]|--|/\*"""
_CLOSERS = {"--": "\n", "#": "\n", "/*": "*/", "[": "]", "e'": "'", "E'": "'"}


@dataclass(frozen=True)
class SqlDialect:
    """SQLAlchemy's name for a database, and whether a backslash is an escape in its ordinary literals."""

    name: str
    backslashes: bool = False

    def takes_backslashes(self, opener: str) -> bool:
        quotes = ("'", '"') if self.name == "mysql" else ("'",)
        return opener in ("e'", "E'") or (self.backslashes and opener in quotes)


def sql_from(pieces: Sequence[str], dialect: SqlDialect) -> str:
    """A value outside quotes and comments is SQL, and is left as it is. Raises ValueError if one cannot stay inside."""
    sql = ""
    for place, piece in enumerate(pieces):
        opener = _left_open(sql, dialect) if place % 2 else None
        sql += _kept_inside(piece, opener, dialect) if opener else piece
    return sql


def _left_open(sql: str, dialect: SqlDialect) -> str | None:
    """The mark that opens the quotes or the comment in which `sql` ends."""
    openers, position = re.compile(_OPENERS.get(dialect.name, _STANDARD_OPENERS)), 0
    while opened := openers.search(sql, position):
        opener = opened[0]
        closer = re.escape(_CLOSERS.get(opener, opener))
        inside = rf"(?:\\.|{closer}{closer}|[^\\{closer}])*+" if dialect.takes_backslashes(opener) else ".*?"
        if not (closed := re.compile(inside + closer, re.DOTALL).match(sql, opened.end())):
            return opener
        position = closed.end()
    return None


def _kept_inside(value: str, opener: str, dialect: SqlDialect) -> str:
    closer = _CLOSERS.get(opener, opener)
    if opener in ("--", "#", "/*"):
        return re.sub(r"[\r\n*/]", " ", value)
    if closer in ("'", '"', "`"):
        escaped = value.replace("\\", "\\\\") if dialect.takes_backslashes(opener) else value
        return escaped.replace(closer, closer * 2)
    if (value + closer).index(closer) < len(value):
        raise ValueError(f"a value would end the {opener}…{closer} around it; use ordinary quotes")
    return value
