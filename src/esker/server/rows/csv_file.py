"""A release as CSV, with the bytes that `esker export --as csv` writes."""

import tempfile
from collections.abc import Generator
from pathlib import Path

from esker.contract.fields import Shape
from esker.reading.export import csv_text
from esker.server.uploads.engine import inspection_engine


def csv_chunks(parquet: Path, shape: Shape, scratch: Path) -> Generator[bytes, None, None]:
    with tempfile.TemporaryDirectory(dir=scratch) as spill, inspection_engine(Path(spill), parquet) as engine:
        for text in csv_text(engine, parquet, shape.columns()):
            yield text.encode()
