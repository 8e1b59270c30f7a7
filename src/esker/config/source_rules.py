"""Rules across the keys of a source. An option that cannot apply is refused, never ignored."""

import re
from collections.abc import Iterator
from typing import Any

from esker.config.addresses import is_http
from esker.config.amounts import parse_duration
from esker.config.json_body import with_member
from esker.config.model_errors import Keys, Problems
from esker.config.source import Paginate, Source
from esker.config.templating import NAMES, is_template, names_used, texts_in
from esker.config.user_code import FUNCTION, FUNCTION_FORM
from esker.formats.database import QUERY_RESULT
from esker.formats.jsonl import PYTHON_RECORDS
from esker.formats.options import WHITESPACE, ReadOptions
from esker.formats.parquet import PARQUET
from esker.formats.registry import ALL_FORMATS, FORMATS, format_by_extension
from esker.formats.spec import FormatSpec
from esker.support.errors import did_you_mean

KINDS = ("url", "pipeline", "dataset", "database", "python")
HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HTTP = ("method", "headers", "url_params", "json_body", "auth", "rate_limit", "paginate")
_PAGING_KEYS = {
    "next_url": ("next",),
    "link_header": (),
    "cursor": ("next", "param"),
    "page": ("param",),
    "offset": ("param",),
}
_RATE = re.compile(r"\s*([0-9]+(?:\.[0-9]+)?)\s*/\s*([0-9]*)\s*(s|sec|second|m|min|minute|h|hour|d|day)s?\s*")
_FILLED_ONCE = ("for_each", "storage_options")


def known_formats(source: Source) -> set[FormatSpec]:
    """The formats of a source's files; none if only a fetch would tell."""
    if not source.url:
        return {QUERY_RESULT if source.database else PYTHON_RECORDS if source.python else PARQUET}
    if source.format:
        return {FORMATS[source.format]}
    names = [source.member] if source.member else [url.partition("?")[0] if is_http(url) else url for url in source.url]
    formats = [format_by_extension(name) for name in names]
    return {spec for spec in formats if spec} if all(formats) else set()


def may_be_typed_file(source: Source) -> bool:
    """Where only a fetch would tell the format, an address such as `/export?as=parquet` is the one sign there is."""
    typed = {spec for spec in FORMATS.values() if spec.typed_cells}
    if formats := known_formats(source):
        return bool(formats & typed)
    return any(spec.name in url.lower() for spec in typed for url in source.url or ())


def seconds_between(rate: str) -> float:
    """The pause that a rate such as 10/s or 100/5m asks for."""
    match = _RATE.fullmatch(rate)
    if not match or not float(match[1]):
        raise ValueError(f"{rate!r} is not a rate such as 10/s, 100/m or 1000/h")
    return parse_duration(f"{match[2] or 1}{match[3][0]}").total_seconds() / float(match[1])


def _is_set(source: Source, option: str) -> bool:
    return bool(getattr(source, option) != type(source).model_fields[option].default)


def inapplicable(source: Source, formats: set[FormatSpec]) -> Iterator[tuple[str, str]]:
    """The options that are for none of these formats."""
    for option in sorted(source.model_fields_set.intersection(ReadOptions.model_fields)):
        if _is_set(source, option) and not any(option in spec.options for spec in formats):
            yield option, f"applies only to {', '.join(spec.name for spec in ALL_FORMATS if option in spec.options)}"


def source_problems(source: Source) -> Problems:
    """Faults across keys, each with the keys that lead to it."""
    kinds = [kind for kind in KINDS if getattr(source, kind)]
    if len(kinds) != 1:
        yield tuple(kinds[1:2]), f"a source has exactly one of {', '.join(KINDS)}"
        return
    yield from _misplaced(source, kinds[0])
    yield from _text_problems(source)
    yield from _table_problems(source)
    yield from _http_problems(source)
    yield from _reshaping_problems(source)
    yield from _pattern_problems(source)
    yield from _for_each_problems(source)
    for option in sorted(source.model_fields_set):
        for keys, text in texts_in(getattr(source, option), (option,)):
            yield from _template_problems(source, keys, text)


def _misplaced(source: Source, kind: str) -> Problems:
    urls = source.url or ()
    unknown = any(is_template(url.partition("://")[0]) and url.lstrip().startswith("{") for url in urls)
    allowed = {
        **dict.fromkeys(("format", "member", "columns_from_path"), (bool(urls), "a url")),
        "allow_empty": (bool(urls), "a url"),
        **dict.fromkeys(_HTTP, (unknown or any(map(is_http, urls)), "an http(s) url")),
        "storage_options": (unknown or any("://" in url and not is_http(url) for url in urls), "an fsspec url"),
        "for_each": (kind not in ("pipeline", "dataset"), "url, database and python"),
    }
    for option, (applies, what) in allowed.items():
        if not applies and _is_set(source, option):
            yield (option,), f"applies only to {what}"
    if formats := known_formats(source):
        names = " and ".join(sorted(spec.name for spec in formats))
        actual = f"this source is {names}" if urls else f"this is a {kind} source"
        yield from (((option,), f"{message}, and {actual}") for option, message in inapplicable(source, formats))
    if not all(url.strip() for url in urls):
        yield ("url",), "is empty"
    if source.python and not FUNCTION.fullmatch(source.python):
        yield ("python",), f"{source.python!r} is not of the form {FUNCTION_FORM}"


def _text_problems(source: Source) -> Problems:
    if source.encoding is not None and not is_template(source.encoding):
        try:
            " ".encode(source.encoding)
        except (LookupError, ValueError):
            yield ("encoding",), f"{source.encoding!r} is not an encoding such as utf-8, cp1252 or utf-16-le"
    for option, lengths in (("delimiter", (1,)), ("quote", (0, 1)), ("escape", (1,))):
        mark = getattr(source, option)
        if (option, mark) == ("delimiter", WHITESPACE):
            continue
        if mark is not None and not is_template(mark) and (len(mark) not in lengths or mark in ("\r", "\n")):
            yield (option,), f"{mark!r} is not one character"
    if source.delimiter == ('"' if source.quote is None else source.quote) or source.quote in (" ", "\t"):
        option = "delimiter" if source.quote is None else "quote"
        yield (option,), "the quote must differ from the delimiter, and be visible"
    if source.escape and source.escape in (source.delimiter, '"' if source.quote is None else source.quote):
        yield ("escape",), "must differ from the delimiter and the quote; a doubled quote needs no escape"
    if source.escape and source.is_aligned:
        yield ("escape",), "does not go with column_spans or delimiter: whitespace"
    if source.comment_prefix == "":
        yield ("comment_prefix",), "is empty"
    if source.decimal_mark and source.decimal_mark == source.thousands_mark:
        yield ("thousands_mark",), "is the same as decimal_mark"


def _table_problems(source: Source) -> Problems:
    names = [name for name in source.column_names or source.column_spans or () if name]
    if source.column_spans is not None:
        if not names:
            yield ("column_spans",), "needs a column, such as {year: 1-4}"
        for option in ("column_names", "delimiter", "quote"):
            if getattr(source, option) is not None:
                yield (option,), "does not go with column_spans, which names and cuts the columns"
    if not names and (not source.header_rows or source.column_names is not None):
        yield ("header_rows",) if source.column_names is None else ("column_names",), "needs column_names, with a name"
    if len(set(names)) < len(names):
        yield ("column_names",), f"has {next(name for name in names if names.count(name) > 1)!r} twice"
    if source.sheet is not None and source.sheet_number:
        yield ("sheet_number",), "a source has sheet or sheet_number, not both"


def _http_problems(source: Source) -> Problems:
    if not is_template(source.method) and source.method.upper() not in ("GET", "POST", "PUT", "PATCH", "QUERY"):
        yield ("method",), f"{source.method!r} is not GET, POST, PUT, PATCH or QUERY"
    if source.json_body is not None and "method" in source.model_fields_set and source.method.upper() == "GET":
        yield ("json_body",), "is not sent with GET; use method: POST"
    for name in source.headers:
        if not HEADER_NAME.fullmatch(name):
            yield ("headers", name), "is not a header's name"
    if auth := source.auth:
        given = {name for name, value in auth if value is not None}
        if given not in ({"bearer"}, {"user"}, {"user", "password"}, {"oauth2"}):
            yield ("auth",), "is {bearer} or {user, password} or {oauth2}"
        if auth.oauth2 and not is_template(auth.oauth2.token_url) and not is_http(auth.oauth2.token_url):
            yield ("auth", "oauth2", "token_url"), "is not an http(s) address"
        if "authorization" in map(str.lower, source.headers):
            yield ("auth",), "and the Authorization header would replace each other"
    if source.rate_limit is not None and not is_template(source.rate_limit):
        try:
            seconds_between(source.rate_limit)
        except ValueError as error:
            yield ("rate_limit",), str(error)
    if source.paginate:
        yield from _paging_problems(source.paginate, known_formats(source))
        yield from _body_paging_problems(source.paginate, source.json_body)


def _body_paging_problems(paginate: Paginate, body: Any) -> Problems:
    if paginate.in_ != "body":
        return
    if "param" not in _PAGING_KEYS[paginate.by]:
        yield ("paginate", "in"), f"does not apply to by: {paginate.by}"
    elif body is None:
        yield ("paginate", "in"), "needs a json_body, even if only {}"
    elif paginate.param and not is_template(paginate.param):
        try:
            with_member(body, paginate.param, None)
        except ValueError as error:
            yield ("paginate", "param"), str(error)


def _paging_problems(paginate: Paginate, formats: set[FormatSpec]) -> Problems:
    needed = _PAGING_KEYS[paginate.by]
    for name in ("next", "param"):
        if name in needed and not getattr(paginate, name):
            yield ("paginate",), f"by: {paginate.by} needs `{name}`"
        elif name not in needed and getattr(paginate, name) is not None:
            yield ("paginate", name), f"does not apply to by: {paginate.by}"
    if paginate.start is not None and paginate.by not in ("page", "offset"):
        yield ("paginate", "start"), f"does not apply to by: {paginate.by}"
    for name in ("next", "has_more"):
        if getattr(paginate, name) and formats and not any(spec.read_page for spec in formats):
            pageable = " and ".join(spec.name for spec in FORMATS.values() if spec.read_page)
            yield ("paginate", name), f"applies only to {pageable} replies"


def _reshaping_problems(source: Source) -> Problems:
    if source.transform is not None and not FUNCTION.fullmatch(source.transform):
        yield ("transform",), f"{source.transform!r} is not of the form {FUNCTION_FORM}"
    if source.explode and not source.explode.path:
        yield ("explode",), "needs the path of a list"
    for option, step in (("split", source.split), ("explode", source.explode)):
        if step and step.separator == "":
            yield (option, "separator"), "is empty"
    if source.split and len(source.split.into) < 2:
        yield ("split", "into"), "needs two names or more"
    made: list[str] = []
    for option, names in source.made_by.items():
        for name in names:
            if not name or name in made:
                yield (option,), f"each new column needs a name of its own, unlike {name!r}"
            made.append(name)
    if unpivot := source.unpivot:
        for name in {unpivot.name, unpivot.value} & set(unpivot.keep):
            yield ("unpivot", "keep"), f"{name!r} is also the name of a new column; change `name` or `value`"


def _pattern_problems(source: Source) -> Problems:
    patterns: dict[Keys, str | None] = {
        ("data_from",): source.data_from,
        **{("data_until", place): pattern for place, pattern in enumerate(source.data_until or ())},
        ("columns_from_path",): source.columns_from_path,
        ("unpivot", "match"): (source.unpivot and source.unpivot.match) or None,
    }
    for keys, pattern in patterns.items():
        if pattern == "":
            yield keys, "is empty"
        elif pattern and not is_template(pattern):
            try:
                re.compile(pattern)
            except re.error as error:
                yield keys, f"is not a regular expression: {error}"
    if source.columns_from_path and not source.path_columns and not is_template(source.columns_from_path):
        yield ("columns_from_path",), r"has no named group, such as (?P<year>\d{4}), so it gives no column"


def _for_each_problems(source: Source) -> Problems:
    for name, span in source.for_each.items():
        keys, ends = ("for_each", name), (span.from_, span.to)
        if name in NAMES:
            yield keys, "is a name that templates already use"
        given = {option for option, value in span if value is not None}
        if (
            given not in ({"values"}, {"from_", "to"}, {"pipeline", "field"})
            or span.values == ()
            or span.pipeline == ""
        ):
            yield keys, "is a list of values, or {from, to}, or {pipeline, field}"
        elif span.values and len(set(span.values)) < len(span.values):
            yield keys, "has a value twice, which would be fetched twice"
        elif plain := [end for end in ends if end is not None and not is_template(end)]:
            if not all(re.fullmatch(r"-?[0-9]{1,18}", end) for end in plain):
                yield keys, "from and to are whole numbers"
            elif int(plain[0]) > int(plain[-1]):
                yield keys, "from is after to"


def _template_problems(source: Source, keys: Keys, text: str) -> Problems:
    try:
        used = {name for name in names_used(text) if "." not in name}
    except ValueError as error:
        yield keys, str(error)
        return
    if "env" in used and keys[0] == "for_each":
        yield keys, "env holds secrets, so it cannot be used in for_each"
    known = [*NAMES, *source.for_each]
    for name in sorted(used - {*NAMES, "range", "dict", "namespace"}):
        if name not in known:
            yield keys, f"{name!r} is not defined; {did_you_mean(name, known) or f'for a var, write vars.{name}'}"
        elif keys[0] in _FILLED_ONCE:
            yield keys, f"is the same for every fetch, so it cannot use {name!r}"
