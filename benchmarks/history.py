"""The three targets of hub.compact. Run it with: python benchmarks/history.py [space] [trace]"""

import os
import random
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from measuring import Cost, Targets, compare, esker

from esker import api
from esker.support.events import SILENT

PIPELINE = """
id: bench.firms
schema_version: 1.0.0
source: {url: firms.csv}
key: [id]
fields: {id: string, name: string, staff: integer}
"""


def publish_history(root: Path, releases: int, rows: int) -> None:
    """Each release revises, adds and removes a thousandth of the rows. The firm `first` changes in every tenth."""
    (root / "pipelines").mkdir(parents=True)
    (root / "esker.yaml").write_text("owner: acme\n")
    (root / "pipelines/firms.yaml").write_text(PIPELINE)
    dice, firms, share = random.Random(1), dict[str, tuple[str, int]](), rows // 1000
    for release in range(releases):
        for _ in range(share if firms else rows):
            firms[f"{dice.getrandbits(40):010x}"] = f"Firm {dice.randrange(10**6)}", dice.randrange(5000)
        chosen = dice.sample(list(firms), 2 * share)
        firms |= {id: (firms[id][0], firms[id][1] + 1) for id in chosen[:share]}
        for id in chosen[share:]:
            del firms[id]
        lines = "".join(f"{id},{name},{staff}\n" for id, (name, staff) in sorted(firms.items()))
        (root / "pipelines/firms.csv").write_text(f"id,name,staff\nfirst,First,{release // 10}\n{lines}")
        if api.push("bench.firms", force_untested=True, project=root, events=SILENT).exit_code:
            raise SystemExit("the push failed")


def compact(root: Path, releases: int) -> None:
    if len(api.hub_compact(project=root, events=SILENT).archived) != releases - 1:
        raise SystemExit("not every older release was archived")


def hub_bytes(root: Path) -> int:
    return sum(path.stat().st_size for path in (root / "hub").rglob("*") if path.is_file())


def uncached(root: Path, *arguments: str) -> Callable[[], Cost]:
    def run() -> Cost:
        shutil.rmtree(os.environ["ESKER_CONSUMER_CACHE_DIR"], ignore_errors=True)
        return esker(root, *arguments)()

    return run


def space(root: Path, targets: Targets) -> None:
    publish_history(root, 100, 20_000)
    before = hub_bytes(root)
    compact(root, 100)
    after = hub_bytes(root)
    targets.at_most(f"100 releases, {after:,} bytes against {before:,}", after / before, 0.1)
    archived, whole = (uncached(root, "pull", f"acme/bench.firms@1.0.0+r{number}") for number in (99, 100))
    ours, plain, ratio = compare(archived, whole, 5)
    targets.at_most("pull of an archived release, against a whole one", ratio, 3, ours, plain)


def trace(root: Path, targets: Targets) -> None:
    publish_history(root, 1001, 2_000)
    compact(root, 1001)
    command = "trace", "acme/bench.firms", "--key", "first"
    ours, plain, _ = compare(uncached(root, *command, "--history"), uncached(root, *command), 3)
    targets.at_most("seconds that --history adds over 1,000 releases", ours.seconds - plain.seconds, 2, ours, plain)


def main() -> bool:
    targets = Targets()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ESKER_CONSUMER_CACHE_DIR"] = str(Path(folder, "cache"))
        for part in (space, trace):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(Path(folder, part.__name__), targets)
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
