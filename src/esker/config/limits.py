"""The `limits:` of esker.yaml. Past one, Esker refuses and names its key; it never truncates."""

from datetime import timedelta

from pydantic import NonNegativeInt, PositiveInt

from esker.config.amounts import Duration, Size
from esker.support.models import Written, key

MIB, GIB = 2**20, 2**30


class Limits(Written):
    document_bytes: Size = key("The size of a JSON document, web page or workbook that is read whole.", 2 * GIB)
    expansion_bytes: Size = key("What repeats, spans and empty cells add to an xls, ods or HTML file.", 512 * MIB)
    cell_bytes: Size = key("The size of one cell.", 64 * MIB)
    columns: PositiveInt = key("The number of columns in a source.", 20_000)
    transposed_cells: PositiveInt = key("The number of cells in a table under `transpose`.", 5_000_000)
    nesting: PositiveInt = key("The depth of JSON and XML.", 256)
    yaml_bytes: Size = key("The size of a pipeline file.", 16 * MIB)
    yaml_depth: PositiveInt = key("The depth of a pipeline file.", 100)
    yaml_nodes: PositiveInt = key("The number of values in a pipeline file, after aliases.", 1_000_000)
    compression_ratio: PositiveInt = key("How many times a file may grow, once past `compression_bytes`.", 10_000)
    compression_bytes: Size = key("The unpacked size past which `compression_ratio` applies.", GIB)
    compression_layers: PositiveInt = key("The number of archives and compressions inside one another.", 2)
    archive_members: PositiveInt = key("The number of files in a zip or tar.", 100_000)
    pages: PositiveInt = key("The number of pages from one address.", 100_000)
    redirects: NonNegativeInt = key("The number of redirects in one request.", 20)
    retry_after: Duration = key("The longest Retry-After to wait for.", timedelta(minutes=15))
    min_bytes_per_second: Size = key("The slowest transfer that is waited for. 0 allows any.", 1024)
    query_wait: Duration = key("The longest wait for a source database's next rows.", timedelta(hours=1))
    upload_parquet_bytes: Size = key("Hub server: the size of data.parquet.", 100 * GIB)
    upload_lineage_bytes: Size = key("Hub server: the size of lineage.json.", GIB)
    upload_other_bytes: Size = key("Hub server: the size of any other upload or request.", 16 * MIB)
    upload_memory_bytes: Size = key("Hub server: the memory for checking or profiling one upload.", 2 * GIB)
    row_query_time: Duration = key("Hub server: the time to find one page of rows.", timedelta(seconds=10))
    row_query_memory_bytes: Size = key("Hub server: the memory to find one page of rows.", GIB)
    row_queries: PositiveInt = key("Hub server: the pages of rows that are sought at once.", 2)
    csv_downloads: PositiveInt = key("Hub server: the CSV files that are sent at once.", 8)
    catalog_copy_bytes: Size = key("Hub server: the disk for releases fetched to give their rows or CSV.", 10 * GIB)
    comparison_time: Duration = key("The catalog: the time to compare two releases' rows.", timedelta(minutes=5))
    site_csv_bytes: Size = key("hub.site: the size of a CSV file. A larger release has only its Parquet.", 25 * MIB)
    reads_per_second: PositiveInt = key("Hub server: each user's reads.", 200)
    writes_per_second: PositiveInt = key("Hub server: each user's writes.", 20)
