"""Made-up orders. Run as `orders_data.py ROWS FORM...`, in a process of its own, so that its memory is nobody's."""

import sys
from pathlib import Path

import duckdb

ORDERS = """
CREATE MACRO pick(choices, n, salt) AS choices[1 + (hash(n, salt) % len(choices))::INT];
CREATE MACRO digits(width, n, salt) AS lpad((hash(n, salt) % (10 ** width)::BIGINT)::VARCHAR, width, '0');
CREATE TABLE orders AS SELECT
    (n * 7368787) % 1000000007 + 1 AS order_id,
    digits(5, n, 'postcode') AS postcode,
    pick(['Inés', 'Björn', 'Amara', 'Wei', 'Kim "KJ"', 'Noé'], n, 'first') || ' '
        || chr(65 + (hash(n) % 26)::INT) || '. '
        || pick(['Peña', 'Öberg', 'Okoye', 'Rao', 'Hale, Sr.'], n, 'last') AS buyer,
    pick(['BOX', 'CUP', 'PEN', 'MAP'], n, 'kind') || '-' || digits(6, n, 'article') AS article,
    pick(['AT', 'CL', 'ES', 'FI', 'IN', 'KE', 'NO', 'US'], n, 'country') AS country,
    pick(['cancelled', 'returned', 'open'] || repeat(['sent'], 7), n, 'state') AS state,
    DATE '2016-01-01' + (hash(n, 'day') % 3650)::INT AS ordered,
    (1 + hash(n, 'quantity') % 500)::BIGINT AS quantity,
    ((1 + hash(n, 'price') % 500000)::BIGINT * 0.01)::DECIMAL(9, 2) AS price,
    pick([0.05, 0.15, 0.30] || repeat([NULL], 7), n, 'rebate') AS rebate,
    CASE WHEN n % 500 = 7 THEN E'ring twice\\nthen wait'
         WHEN hash(n, 'remark') % 5 < 2
         THEN 'the 9" crate, behind the crêperie no. ' || digits(4, n, 'door') END AS remark,
    n
FROM range($rows) numbers(n)
"""
COPIES = {
    "csv": "COPY (SELECT * EXCLUDE n FROM orders) TO 'orders.csv'",
    "jsonl": "COPY (SELECT * EXCLUDE n FROM orders) TO 'orders.jsonl' (FORMAT json)",
    "json": "COPY (SELECT * EXCLUDE n FROM orders) TO 'orders.json' (FORMAT json, ARRAY true)",
    "parquet": "COPY (SELECT * EXCLUDE n FROM orders) TO 'orders.parquet'",
    # One row in a thousand is bad, spread over an integer, a decimal and a date.
    "bad": """COPY (SELECT * EXCLUDE n REPLACE (
                  if(n % 3000 = 1, 'N/A', quantity::VARCHAR) AS quantity,
                  if(n % 3000 = 1001, '1.005', price::VARCHAR) AS price,
                  if(n % 3000 = 2001, '2023-02-30', ordered::VARCHAR) AS ordered) FROM orders) TO 'bad.csv'""",
    "windows": """COPY (SELECT * EXCLUDE n REPLACE (replace(price::VARCHAR, '.', ',') AS price,
                  replace(rebate::VARCHAR, '.', ',') AS rebate) FROM orders)
                  TO 'unicode.csv' (DELIMITER ';', NEW_LINE '\\r\\n')""",
}
SMALL_FILES = 2000


def main(rows: int, forms: list[str]) -> None:
    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false")
    connection.execute(ORDERS.replace("$rows", str(rows)))
    for form in forms:
        if form == "many":
            Path("many").mkdir()
            for part in range(SMALL_FILES):
                share = f"n >= {part * rows // SMALL_FILES} AND n < {(part + 1) * rows // SMALL_FILES}"
                connection.execute(f"COPY (SELECT * EXCLUDE n FROM orders WHERE {share}) TO 'many/{part:04}.csv'")
        else:
            connection.execute(COPIES[form])
    if "windows" in forms:
        with Path("unicode.csv").open(encoding="utf-8", newline="") as text, Path("windows.csv").open("wb") as file:
            while block := text.read(2**24):
                file.write(block.encode("cp1252"))
        Path("unicode.csv").unlink()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
