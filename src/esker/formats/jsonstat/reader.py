"""Reads a JSON-stat dataset, of version 1 or 2, as a row for each cell of its cube."""

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from esker.formats.file import CELL_BYTES, ChoiceNeeded, SourceFile
from esker.formats.json.reader import read_document
from esker.formats.json_values import as_cell, text_array
from esker.formats.names import listed
from esker.formats.nodes import cleaned
from esker.formats.parts import CHUNK_ROWS, Part, typed_part
from esker.formats.tabular.header import Header, Layout
from esker.support.batches import BATCH_BYTES


class Dimension(NamedTuple):
    name: str
    codes: pa.Array
    labels: pa.Array


def read(file: SourceFile) -> Iterator[Part]:
    datasets = datasets_in(file)
    if not datasets:
        raise file.error("it is not JSON-stat: nothing in it has `dimension`, `size` and `value`", "check `format`")
    if file.options.table is None and len(datasets) > 1:
        raise file.error(f"it has {len(datasets)} datasets: {listed(list(datasets))}", "choose one with `table`")
    dataset = datasets[file.chosen_table(list(datasets))]
    try:
        dimensions = _dimensions(dataset, file.options.trim)
        count = prod(len(dimension.codes) for dimension in dimensions)
        # A sparse file of a few lines can describe a cube of any size.
        if count * CELL_BYTES > file.limits.document_bytes:
            raise file.over_limit(f"the size of its cube, with {count:,} cells,", "document_bytes")
        values, statuses = dataset["value"], dataset.get("status") or {}
        _check_cells("value", values, count)
        if (common := _common_status(statuses)) is None:
            _check_cells("status", statuses, count)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise file.error(f"it is not valid JSON-stat: {fault}", "get the file again, or tell its publisher") from error
    names = [name + suffix for name, _, _ in dimensions for suffix in ("", ".label")]
    layout = Layout(file, Header([*names, "value", "status"], 0, "", 0))
    step = _rows_at_once(dimensions, common or "")
    for start in range(0, count or 1, step):
        cells = range(start, min(start + step, count))
        texts = _texts(values, cells), _texts(statuses, cells) if common is None else [common] * len(cells)
        columns = [*_categories(dimensions, cells), *(cleaned(text_array(each), file.options.trim) for each in texts)]
        yield typed_part(layout.table(len(cells), dict(enumerate(columns))), start + 1)


def survey(file: SourceFile) -> dict[str, Any]:
    names = list(datasets_in(file))
    if file.options.table is None and len(names) > 1:
        raise ChoiceNeeded(file, "datasets", names, "--table")
    return {}


def datasets_in(file: SourceFile) -> dict[str, dict[str, Any]]:
    """A lone dataset, those of a bundle by their names, or those embedded in a collection by their numbers."""
    document = read_document(file)
    if not isinstance(document, dict):
        return {}
    if _is_dataset(document):
        return {"1": document}
    if document.get("class") == "collection" and isinstance(link := document.get("link"), dict):
        return {str(number): item for number, item in enumerate(filter(_is_dataset, link.get("item") or ()), 1)}
    return {name: item for name, item in document.items() if _is_dataset(item)}


def _is_dataset(value: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(value.get("dimension"), dict):
        return False
    return "value" in value and ("size" in value or "size" in value["dimension"])


def _dimensions(dataset: dict[str, Any], trim: bool) -> list[Dimension]:
    # Version 1 keeps `id` and `size` among the dimensions.
    shape = dataset if "size" in dataset else dataset["dimension"]
    if len(shape["id"]) != len(shape["size"]):
        raise ValueError("`id` and `size` differ in length")
    dimensions = []
    for name, size in zip(shape["id"], shape["size"], strict=True):
        category = dataset["dimension"][name]["category"]
        codes, labels = _codes(name, category), category.get("label") or {}
        if len(codes) != int(size):
            raise ValueError(f"the dimension {name!r} has {len(codes):,} categories, but its size is {size}")
        texts = (codes, [as_cell(labels.get(code, code)) for code in codes])
        dimensions.append(Dimension(name, *(cleaned(text_array(each), trim) for each in texts)))
    return dimensions


def _codes(name: str, category: dict[str, Any]) -> list[str]:
    """A dimension's codes, in the order of the values."""
    index = category.get("index")
    if isinstance(index, list):
        return index
    if index is None:
        if len(category["label"]) > 1:
            raise ValueError(f"the dimension {name!r} has no `index` to give the order of its categories")
        return list(category["label"])
    if sorted(map(int, index.values())) != list(range(len(index))):
        raise ValueError(f"the `index` of the dimension {name!r} does not count from 0 without gaps")
    return sorted(index, key=lambda code: int(index[code]))


def _common_status(status: Any) -> str | None:
    """A text, or a list of one, is the status of every cell."""
    if isinstance(status, list) and len(status) == 1:
        return as_cell(status[0]) or ""
    return status if isinstance(status, str) else None


def _rows_at_once(dimensions: list[Dimension], status: str) -> int:
    """Every row repeats a code and a label of each dimension, and the common status."""
    texts = [each for _, codes, labels in dimensions for each in (codes, labels)]
    longest: int = len(status) + sum(4 + (pc.max(pc.binary_length(each)).as_py() or 0) for each in texts)
    return max(1, min(CHUNK_ROWS, BATCH_BYTES // max(longest, 1)))


def _check_cells(key: str, cells: Any, count: int) -> None:
    """They are a list of all the cells, or an object with some of them by position."""
    if isinstance(cells, dict):
        for position in cells:
            if not (position.isdecimal() and position == str(int(position)) and int(position) < count):
                raise ValueError(f"`{key}` has a cell {position!r}, but the dimensions make {count:,}")
    elif not isinstance(cells, list):
        raise ValueError(f"`{key}` is neither a list nor an object")
    elif len(cells) != count:
        raise ValueError(f"`{key}` has {len(cells):,} cells, but the dimensions make {count:,}")


def _texts(cells: list[Any] | dict[str, Any], positions: range) -> list[str | None]:
    some = cells[positions.start : positions.stop] if isinstance(cells, list) else map(cells.get, map(str, positions))
    return [as_cell(cell) for cell in some]


def _categories(dimensions: list[Dimension], cells: range) -> list[pa.Array]:
    """The code and label of each dimension for these cells. The last dimension changes fastest."""
    columns: list[pa.Array] = []
    rest = pa.arange(cells.start, cells.stop)
    for _, codes, labels in reversed(dimensions):
        quotient = pc.divide(rest, len(codes) or 1)
        places = pc.subtract(rest, pc.multiply(quotient, len(codes)))
        columns, rest = [codes.take(places), labels.take(places), *columns], quotient
    return columns
