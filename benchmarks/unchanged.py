"""What a tick costs when none of its many small pipelines has anything new, against their first push."""

import json
import sys
import tempfile
from pathlib import Path

from measuring import Targets, esker
from small_projects import make_project

PIPELINES = 300
RAW = {"id": "1", "day": "2025-01-31", "amount": "1.50"}


def main(folder: Path) -> bool:
    project = make_project(folder, PIPELINES)
    for number in range(PIPELINES):
        (fixtures := project / f"pipelines/p{number}_fixtures").mkdir()
        (fixtures / "raw_one.json").write_text(json.dumps(RAW))
        (fixtures / "expected_one.json").write_text(json.dumps(RAW | {"id": 1}))
    first, second = (esker(project, "tick", "--push", "--now", f"2025-02-0{day}T12:00")() for day in (1, 2))
    targets = Targets()
    what = f"tick --push of {PIPELINES} unchanged pipelines, against their first push"
    targets.at_most(what, second.seconds / first.seconds, 0.33, second, first)
    return targets.missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
