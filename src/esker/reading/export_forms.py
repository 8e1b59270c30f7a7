"""The forms that `export` writes. Each is a method of `ReleaseExport`, whose module is too heavy to import for this."""

from dataclasses import dataclass

from esker.support.errors import UsageError


@dataclass(frozen=True)
class ExportForm:
    # It is one text, which can go to stdout or to a function. Any other needs a path.
    streams: bool


_FORMS = {
    "csv": ExportForm(streams=True),
    "jsonl": ExportForm(streams=True),
    "xlsx": ExportForm(streams=False),
    "datapackage": ExportForm(streams=False),
    "croissant": ExportForm(streams=True),
    "odcs": ExportForm(streams=True),
}


def export_form(name: str) -> ExportForm:
    if name not in _FORMS:
        raise UsageError(f"--as is one of {', '.join(_FORMS)}, not {name!r}")
    return _FORMS[name]
