"""Reads the values of `--source`."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from esker.config.pipeline import Pipeline
from esker.support.errors import UsageError


def source_overrides(pipeline: Pipeline, texts: Sequence[str]) -> dict[str, str]:
    """Each `[NAME=]PATH` as an absolute path by source name. A path may itself hold `=`, as in year=2024/a.csv."""
    names = pipeline.named_sources
    found: dict[str, str] = {}
    for text in texts:
        name, named, path = text.partition("=")
        if not names:
            raise UsageError(f"{pipeline.id} has no source for --source to replace")
        if not (named and name in names):
            if len(names) > 1:
                raise UsageError(f"--source takes NAME=PATH here, where NAME is one of {', '.join(names)}")
            name, path = next(iter(names)), text
        name = "" if pipeline.source else name
        if not path:
            raise UsageError("--source needs a path")
        if name in found:
            raise UsageError("--source is given twice for one source", remedy="to read several files, quote a glob")
        found[name] = _absolute(path)
    return found


def _absolute(text: str) -> str:
    if "://" in text:
        return text
    path, folder = Path(text).expanduser(), Path.cwd()
    is_pattern = glob.escape(text) != text and not path.exists()
    return os.path.normpath((Path(glob.escape(str(folder))) if is_pattern else folder) / path)
