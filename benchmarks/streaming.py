"""XML and top-level JSON arrays stream. Run it with: python benchmarks/streaming.py [ROWS]"""

import sys
import tempfile
from pathlib import Path

from measuring import ESKER, Cost, Targets, measure

PIPELINE = """
id: bench.stream
schema_version: 1.0.0
source: {source}
fields: {{id: integer, customer: string, day: date, price: {{type: decimal, scale: 2}}, note: string}}
"""
NOTE = "leave it at the door of the café, behind the second flower pot"
# What comes before the records, each record, what comes between two, and what comes after them.
FORMS = {
    "json": (
        "[\n",
        '{{"id": {n}, "customer": "c{n}", "day": "2025-01-31", "price": {n}.50, "note": "{note}"}}',
        ",\n",
        "]",
    ),
    "xml": (
        "<orders>\n",
        "<order><id>{n}</id><customer>c{n}</customer><day>2025-01-31</day>"
        "<price>{n}.50</price><note>{note}</note></order>",
        "\n",
        "</orders>",
    ),
}


def build(format: str, rows: int) -> Cost:
    before, record, between, after = FORMS[format]
    with tempfile.TemporaryDirectory() as name:
        project = Path(name)
        (project / "pipelines").mkdir()
        (project / "esker.yaml").touch()
        source = "{url: orders.json}" if format == "json" else "{url: orders.xml, records: order}"
        (project / "pipelines/stream.yaml").write_text(PIPELINE.format(source=source))
        with (project / f"pipelines/orders.{format}").open("w", encoding="utf-8") as file:
            file.writelines((between if n else before) + record.format(n=n, note=NOTE) for n in range(rows))
            file.write(after)
        cost = measure([ESKER, "run", "bench.stream"], project)
    print(f"{format}, {rows:,} rows: {cost.seconds:.1f} s, {cost.mib:.0f} MiB", flush=True)
    return cost


def main() -> None:
    rows, targets = int(sys.argv[1]) if sys.argv[1:] else 100_000, Targets()
    for format in FORMS:
        small, large = build(format, rows), build(format, 10 * rows)
        targets.at_most(f"{format}: time for ten times the rows", large.seconds / small.seconds, 12)
        targets.at_most(f"{format}: memory for ten times the rows", large.mib / small.mib, 2)
    sys.exit(targets.missed)


if __name__ == "__main__":
    main()
