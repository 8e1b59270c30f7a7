"""A review as GitHub-flavoured Markdown: a verdict, a table of the datasets, and a section for each that differs."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from esker.cli._output import cell, counted, joined, one_line

if TYPE_CHECKING:
    from esker.api.reviewing import ReviewDocument
    from esker.authoring.review.results import AffectedConsumer, ReviewedDataset

FAILURE_TITLES = {
    "definition": "The pipeline is invalid",
    "fixtures": "A fixture fails",
    "version": "The hub would refuse this version",
    "build": "The build fails",
}
# A GitHub comment holds 65,536 characters. This leaves room for what a workflow adds, and for the closing lines.
_MOST_CHARACTERS = 48_000
_MOST_TABLE_CHARACTERS = 20_000
_MOST_ITEMS, _MOST_SAMPLE_COLUMNS, _LONGEST_TEXT, _LONGEST_CELL = 20, 10, 400, 60


def headline(document: "ReviewDocument") -> str:
    datasets = document.datasets
    if failing := sum(bool(dataset.failures or dataset.blocked_by) for dataset in datasets):
        return f"{counted(failing, 'dataset')} would fail"
    differing = sum(not dataset.is_unaffected for dataset in datasets)
    findings = sum(len(dataset.findings) for dataset in datasets)
    if not differing:
        return "the data stays the same" if datasets else "no dataset changed"
    return f"{counted(differing, 'dataset')} would change" + (f", with {counted(findings, 'finding')}" * bool(findings))


def reason(dataset: "ReviewedDataset") -> str:
    """Why the dataset is in the review."""
    if dataset.status == "downstream" and dataset.inputs:
        return f"downstream of {', '.join(dataset.inputs)}"
    return f"renamed from {dataset.renamed_from}" if dataset.renamed_from else dataset.status


def row_count(dataset: "ReviewedDataset") -> str:
    return " → ".join(dict.fromkeys(f"{n:,}" for n in (dataset.old_rows, dataset.new_rows) if n is not None))


def markdown(document: "ReviewDocument") -> Iterator[str]:
    datasets = document.datasets
    mark = min(map(_mark, datasets), key="❌⛔⚠️🔵✅".index, default="✅")
    top = [f"## {mark} Data review: {headline(document)}", ""]
    if datasets:
        top += [*_overview(datasets), ""]
    if reached := [_link(one) for d in datasets if not d.is_unaffected for one in d.consumers]:
        top += [f"**Reaches:** {joined(*_first(list(dict.fromkeys(reached)), 8))}", ""]
    yield from top
    sections = ("\n".join(_section(d)) for d in datasets if not d.is_unaffected or d.notes or d.consumers)
    shown, left_out = _fitting(sections, _MOST_CHARACTERS - len("\n".join(top)))
    yield from shown
    if left_out:
        yield f"_The details of {counted(left_out, 'dataset')} do not fit here; `esker review` prints them all._\n"
    if document.not_built:
        yield f"Also changed, with no data to review: {_text(', '.join(document.not_built))}.\n"
    same = datasets and not any(dataset.refetched for dataset in datasets)
    basis = " Both sides were built from the same fetched bytes, so every difference comes from this change."
    against = f"{_code(document.against)} (`{document.commit[:7]}`)"
    yield f"<sub>Compared with {against}.{basis if same else ''} Nothing was published.</sub>"


def _fitting(blocks: Iterable[str], room: int) -> tuple[list[str], int]:
    """The blocks that fit, each with its line break, and how many do not."""
    shown, left_out = [], 0
    for block in blocks:
        if len(block) < room:
            shown.append(block)
            room -= len(block) + 1
        else:
            left_out += 1
    return shown, left_out


def _mark(dataset: "ReviewedDataset") -> str:
    if dataset.failures or dataset.blocked_by:
        return "❌" if dataset.failures else "⛔"
    return "⚠️" if dataset.findings or dataset.is_breaking else "✅" if dataset.is_unaffected else "🔵"


def _overview(datasets: Sequence["ReviewedDataset"]) -> Iterator[str]:
    def row(dataset: "ReviewedDataset") -> str:
        concerns = [
            *(f"**{failure.step} failure**" for failure in dataset.failures),
            *(["its input fails"] if dataset.blocked_by else []),
            *([f"{dataset.required_bump} schema change"] if dataset.required_bump else []),
            *([counted(len(dataset.findings), "finding")] if dataset.findings else []),
        ]
        differences = "<br>".join(_differences(dataset)) or ("not compared" if dataset.added is None else "none")
        cells = [_mark(dataset), _code(dataset.id), dataset.status, row_count(dataset), differences]
        return _row([*cells, "<br>".join(concerns)])

    yield _row(["", "Dataset", "Why", "Rows", "Row changes", "Look at"])
    yield "|:-:|---|---|--:|--:|---|"
    rows, left_out = _fitting(map(row, datasets), _MOST_TABLE_CHARACTERS)
    yield from rows
    if left_out:
        yield _row(["", f"and {left_out:,} more", "", "", "", ""])


def _differences(dataset: "ReviewedDataset") -> list[str]:
    return [f"{count:,} {kind}" for kind in ("added", "removed", "changed") if (count := getattr(dataset, kind))]


def _section(dataset: "ReviewedDataset") -> Iterator[str]:
    yield f"### {_mark(dataset)} {_code(dataset.id)} · {_text(reason(dataset))}\n"
    for failure in dataset.failures:
        lines = "\n".join(_first([cell(line, _LONGEST_TEXT) for line in "\n".join(failure.lines).splitlines()]))
        fence = "```" + max(re.findall("`+", lines), default="")
        yield f"**{FAILURE_TITLES[failure.step]}**\n\n{fence}text\n{lines}\n{fence}\n"
    if dataset.blocked_by:
        yield f"Not built, because {', '.join(map(_code, dataset.blocked_by))} fails.\n"
    if findings := dataset.findings:
        yield "**Findings**\n"
        yield _bullets([f"`{f.name}`{_in_field(f.field)}: {_text(f.message)}" for f in findings])
    if dataset.schema_changes:
        was, now = dataset.old_version, dataset.new_version
        version = f"is still {was}" if was == now else f"goes from {was} to {now}"
        yield f"**Schema:** needs a **{dataset.required_bump}** bump; the version {version}.\n"
        yield _bullets([f"{_text(change.message)} _({change.level})_" for change in dataset.schema_changes])
    if dataset.differing_rows:
        keyless = dataset.added and dataset.removed and not dataset.key
        caveat = " With no key, a changed row counts as one removed and one added." if keyless else ""
        yield f"**Rows:** {', '.join(_differences(dataset))}.{caveat}\n"
    elif dataset.is_unaffected:
        yield "**Rows:** the same.\n"
    if dataset.changed_by_field:
        by_size = sorted(dataset.changed_by_field.items(), key=lambda item: -item[1])
        yield f"**By field:** {joined(*_first([f'{_code(name)} in {count:,}' for name, count in by_size]))}\n"
    if dataset.consumers:
        yield f"**Used by:** {joined(*_first([_link(consumer) for consumer in dataset.consumers]))}\n"
    yield from (f"> **Note:** {_with_command(note)}\n" for note in _first(dataset.notes))
    if tables := list(_sample_tables(dataset)):
        yield from ("<details><summary>Sample rows</summary>\n", *tables, "</details>\n")


def _sample_tables(dataset: "ReviewedDataset") -> Iterator[str]:
    samples = dataset.samples
    if samples.changed:
        steps = [
            [*map(_value, row.key.values()), _code(name), _value(row.before[name]), _value(after)]
            for row in samples.changed
            for name, after in row.after.items()
        ]
        yield _table("Changed", [*map(_text, dataset.key), "Field", "Before", "After"], steps)
    for title, rows in (("Added", samples.added), ("Removed", samples.removed)):
        if rows:
            names = list(rows[0])[:_MOST_SAMPLE_COLUMNS]
            yield _table(title, list(map(_text, names)), [[_value(row[name]) for name in names] for row in rows])


def _table(title: str, header: list[str], rows: list[list[str]]) -> str:
    """Samples are cut short, so that they never crowd out the rest of their section."""
    shown, left_out = _fitting(map(_row, rows), _MOST_CHARACTERS // 10)
    more = [f"\n_and {left_out:,} more_"] if left_out else []
    return "\n".join([f"**{title}**\n", _row(header), "|---" * len(header) + "|", *shown, *more, ""])


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _bullets(items: Sequence[str]) -> str:
    return "".join(f"- {item}\n" for item in _first(items))


def _first(items: Sequence[str], most: int = _MOST_ITEMS) -> list[str]:
    return [*items[:most], f"and {len(items) - most:,} more"] if len(items) > most else list(items)


def _link(consumer: "AffectedConsumer") -> str:
    url = quote(consumer.url or "", safe=":/?#&=%+,;@~")
    if not url.startswith(("https://", "http://")) or len(url) > _LONGEST_TEXT:
        return _text(consumer.name)
    return f"[{_text(consumer.name)}]({url})"


def _in_field(name: str | None) -> str:
    return f" in {_code(name)}" if name else ""


def _with_command(note: str) -> str:
    """A note, with the command that ends it as code."""
    text, found, command = note.partition(": esker ")
    return f"{_text(text)}: {_code(f'esker {command}')}" if found else _text(note)


def _value(value: Any) -> str:
    return "_null_" if value is None else _code(cell(value, _LONGEST_CELL))


def _code(text: str) -> str:
    """Backticks cannot hold every text, least of all in a table."""
    return f"`{text}`" if re.fullmatch(r"[\w.:/@+^~ -]+", text) else f"<code>{_text(text)}</code>"


def _text(text: str) -> str:
    """Users' text on one line, where it can make no markup, end no cell, and mention nobody."""
    plain = html.escape(cell(one_line(text), _LONGEST_TEXT), quote=False)
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", plain).replace("@", "@<!-- -->")
