"""The orders job without Esker. Run as `orders_peers.py PEER FILE`; each peer writes `PEER.parquet`."""

import os
import sys
from pathlib import Path

COUNTRIES = ("AT", "CL", "ES", "FI", "IN", "KE", "NO", "US")
STATES = ("open", "sent", "returned", "cancelled")
POSTCODE, ARTICLE = "^[0-9]{5}$", "^[A-Z]{3}-[0-9]{6}$"


def copy(file: str) -> None:
    """DuckDB's copy, with no checks at all: the floor."""
    import duckdb

    duckdb.execute(f"SET enable_progress_bar = false; COPY (FROM '{file}') TO 'copy.parquet' (COMPRESSION zstd)")


def polars(file: str) -> None:
    import polars as pl

    money, column = pl.Decimal(18, 2), pl.col
    schema = {"order_id": pl.Int64, "postcode": pl.String, "buyer": pl.String, "article": pl.String}
    schema |= {"country": pl.String, "state": pl.String, "ordered": pl.Date, "quantity": pl.Int64}
    schema |= {"price": money, "rebate": money, "remark": pl.String}
    if file.endswith(".parquet"):
        rows = pl.scan_parquet(file)
    elif file.endswith(".csv"):
        rows = pl.scan_csv(file, schema=schema)
    else:
        rows = pl.scan_ndjson(file, schema=schema | {"price": pl.String, "rebate": pl.String})
    valid = (
        pl.all_horizontal(pl.exclude("rebate", "remark").is_not_null())
        & column("postcode").str.contains(POSTCODE)
        & column("article").str.contains(ARTICLE)
        & column("country").is_in(COUNTRIES)
        & column("state").is_in(STATES)
        & column("quantity").is_between(1, 1000)
        & column("price").is_between(0, 100000)
        & column("rebate").is_between(0, 1).fill_null(True)
    )
    rows = rows.cast(schema).filter(column("state") != "cancelled")
    rows = rows.with_columns(
        total=(column("quantity") * column("price")).cast(money),
        order_year=column("ordered").dt.year().cast(pl.Int64),
        area=column("country").str.to_lowercase() + "-" + column("postcode"),
    )
    verdict = rows.select(valid=valid.all(), unique=column("order_id").n_unique() == pl.len())
    _, verdict = pl.collect_all([rows.sink_parquet("polars.parquet", lazy=True), verdict], engine="streaming")
    assert all(verdict.row(0))


def dlt(file: str) -> None:
    """dlt's Arrow path, with the parsing and checks written in SQL, since dlt does not make them."""
    os.environ |= {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": str(Path("dlt-state").absolute())}
    import shutil

    import dlt
    import duckdb

    scan = {
        ".csv": "read_csv($file, all_varchar = true)",
        ".jsonl": "read_json($file)",
        ".parquet": "read_parquet($file)",
    }
    sql = f"""
        SELECT *, (quantity * price)::DECIMAL(18, 2) AS total, year(ordered) AS order_year,
            lower(country) || '-' || postcode AS area
        FROM (SELECT * REPLACE (order_id::BIGINT AS order_id, ordered::DATE AS ordered, quantity::BIGINT AS quantity,
                  price::DECIMAL(18, 2) AS price, rebate::DECIMAL(18, 2) AS rebate) FROM {scan[Path(file).suffix]})
        WHERE state <> 'cancelled' AND if(
            regexp_matches(postcode, '{POSTCODE}') AND regexp_matches(article, '{ARTICLE}') AND buyer IS NOT NULL
            AND country IN {COUNTRIES} AND state IN {STATES} AND quantity BETWEEN 1 AND 1000
            AND price BETWEEN 0 AND 100000 AND coalesce(rebate BETWEEN 0 AND 1, true), true, error('bad row'))"""

    def orders():
        yield from duckdb.connect().sql(sql, params={"file": file}).to_arrow_reader(122_880)

    destination = dlt.destinations.filesystem(str(Path("dlt-out").absolute()))
    dlt.pipeline("bench", destination=destination, dataset_name="bench").run(orders, loader_file_format="parquet")
    (written,) = Path("dlt-out/bench/orders").glob("*.parquet")
    written.replace("dlt.parquet")
    assert duckdb.sql("SELECT count(*) = count(DISTINCT order_id) FROM 'dlt.parquet'").fetchall() == [(True,)]
    for folder in ("dlt-out", "dlt-state"):
        shutil.rmtree(folder)


def pydantic(file: str) -> None:
    import csv
    import json
    from datetime import date
    from decimal import Decimal
    from itertools import islice
    from typing import Literal

    import pyarrow as pa
    import pyarrow.parquet as pq
    from pydantic import BaseModel, Field

    class Order(BaseModel):
        order_id: int
        postcode: str = Field(pattern=POSTCODE)
        buyer: str
        article: str = Field(pattern=ARTICLE)
        country: Literal[COUNTRIES]
        state: Literal[STATES]
        ordered: date
        quantity: int = Field(ge=1, le=1000)
        price: Decimal = Field(ge=0, le=100000, decimal_places=2)
        rebate: Decimal | None = Field(ge=0, le=1, decimal_places=2)
        remark: str | None

    def records():
        if file.endswith(".parquet"):
            yield from (row for batch in pq.ParquetFile(file).iter_batches() for row in batch.to_pylist())
            return
        with Path(file).open(encoding="utf-8", newline="") as lines:
            if file.endswith(".csv"):
                yield from ({name: cell or None for name, cell in row.items()} for row in csv.DictReader(lines))
            else:
                yield from (json.loads(line, parse_float=Decimal) for line in lines)

    def rows():
        keys = set()
        for order in (Order(**record) for record in records() if record["state"] != "cancelled"):
            assert order.order_id not in keys
            keys.add(order.order_id)
            area = f"{order.country.lower()}-{order.postcode}"
            yield vars(order) | {"total": order.quantity * order.price, "order_year": order.ordered.year, "area": area}

    types = dict.fromkeys([*Order.model_fields, "total", "order_year", "area"], pa.string()) | {"ordered": pa.date32()}
    types |= dict.fromkeys(["order_id", "quantity", "order_year"], pa.int64())
    types |= dict.fromkeys(["price", "rebate", "total"], pa.decimal128(18, 2))
    pending = rows()
    with pq.ParquetWriter("pydantic.parquet", pa.schema(types), compression="zstd") as writer:
        while chunk := list(islice(pending, 122_880)):
            writer.write_table(pa.Table.from_pylist(chunk, writer.schema))


def digest(file: str) -> None:
    """Prints a figure that is equal for files with equal rows, whatever their order and lineage."""
    import duckdb

    columns = "COLUMNS(lambda name: NOT starts_with(name, 'esker_'))::VARCHAR"
    duckdb.execute("SET enable_progress_bar = false")
    print(duckdb.execute(f"SELECT count(*), sum(hash(row)) FROM (SELECT {columns} FROM '{file}') row").fetchall())


if __name__ == "__main__":
    {peer.__name__: peer for peer in (copy, polars, dlt, pydantic, digest)}[sys.argv[1]](sys.argv[2])
