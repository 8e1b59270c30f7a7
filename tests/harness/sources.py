"""Reads a source as a build does, and stops at its cells."""

import io
import zipfile
from dataclasses import dataclass

import openpyxl
import pytest

from esker.config.project import find_project
from esker.config.registry import Registry
from esker.formats.file import Column
from esker.sources.chunks import Reading
from esker.sources.reader import open_records, open_source
from esker.support.errors import EskerError, Location
from esker.support.events import Events


@dataclass
class Cells:
    reader: object
    chunks: list

    @property
    def rows(self):
        return [row for chunk in self.chunks for row in zip(*(a.to_pylist() for a in chunk.cells), strict=True)]

    @property
    def numbers(self):
        return [number for chunk in self.chunks for number in chunk.rows.to_pylist()]

    @property
    def lines(self):
        return [line for chunk in self.chunks for line in chunk.lines().to_pylist()]

    @property
    def bad(self):
        return [row for chunk in self.chunks for row in chunk.bad]

    @property
    def names(self):
        return self.chunks[0].names

    @property
    def batches(self):
        return self.reader.batches()


def column(text):
    """`a|b` has two names, and `a?` may be absent."""
    return Column(tuple(text.rstrip("?").split("|")), Location("test"), "?" in text)


class Reader:
    def __init__(self, esker):
        self.esker, self.said = esker, []
        self.events = Events(lambda event: event.kind in ("note", "warning") and self.said.append(event.text))

    def write(self, name, content):
        return self.esker.write(f"pipelines/t.x/{name}", content)

    def limits(self, **limits):
        self.esker.write("esker.yaml", f"limits: {limits}\n")

    def reading(self, columns, content=None, file="in.csv", *, fields=None, options=None, **source):
        if content is not None:
            self.write(file, content)
        kind = {} if source.keys() & {"url", "database", "python"} else {"url": file}
        self.esker.pipeline("t.x", schema_version="1.0.0", source=kind | source, fields=fields or {"x": "string"})
        project = find_project(self.esker.root)
        wanted = None if columns is None else tuple(map(column, columns.split(",")))
        pipeline, scratch = Registry(project).get("t.x"), self.esker.root.parent / "scratch"
        return Reading(project, pipeline, "source", project.scope(), wanted, scratch=scratch, **(options or {}))

    def __call__(self, *args, **keys):
        with self.esker.inside():
            reader = open_source(self.reading(*args, **keys), self.events)
            return Cells(reader, list(reader.chunks()))

    def fixture(self, columns, records, /, **keys):
        with self.esker.inside():
            reader = open_records(self.reading(columns, **keys), records, self.events)
            return Cells(reader, list(reader.chunks()))

    def error(self, *args, **keys):
        with pytest.raises(EskerError) as caught:
            self(*args, **keys)
        return "\n".join(caught.value.lines())


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def workbook(**sheets):
    """Each sheet is a list of rows, or a dict of cells by their names."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.__setitem__(row, rows[row]) if isinstance(rows, dict) else sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()
