"""`columns_from_path`: the columns that a file's address holds."""

import re
from urllib.parse import unquote

from esker.config.addresses import is_http
from esker.sources.inputs import Input


def path_values(file: Input) -> dict[str, str | None]:
    """The text of each named group. A file given in the address's place may have any name, and then they are null."""
    pattern, fetched = file.options.columns_from_path, file.fetched
    if not pattern:
        return {}
    address = fetched.folder + fetched.address
    if is_http(address):
        address = unquote(re.sub(r"#page=[0-9]+$", "", address))
    if found := re.search(pattern, address):
        return found.groupdict()
    what = f"its address, {address!r}, does not fit columns_from_path, {pattern!r}"
    if not file.overridden:
        raise file.error(what, "change the pattern, or narrow `url` to the files that fit it", "columns_from_path")
    file.events.warn(f"{file.label}: {what}, so those columns are null")
    return dict.fromkeys(file.options.path_columns)
