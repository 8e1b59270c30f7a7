"""Parquet, whose cells keep their types."""

from esker.formats.spec import FormatSpec, Lazy

PARQUET = FormatSpec(
    name="parquet",
    extensions=("parquet", "pq"),
    content_type=r"parquet",
    sniff=lambda start: start.data.startswith(b"PAR1"),
    record="typed row",
    read=Lazy("esker.formats.parquet.reader:read"),
)
