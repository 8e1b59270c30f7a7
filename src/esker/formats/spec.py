"""`FormatSpec`: all that the rest of Esker knows of a format. It imports nothing heavy, since config uses it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

from esker.support.encoding import marked_encoding

if TYPE_CHECKING:
    from esker.formats.document import ParsedPage
    from esker.formats.file import SourceFile
    from esker.formats.parts import FileGroup, Part, Reader
    from esker.formats.tabular.grid import Grids
    from esker.formats.tabular.survey import GridSample

_HEAD_BYTES = 2**16


@dataclass(frozen=True)
class Lazy:
    """A function, named as `module:function`, whose module is imported when it is first called."""

    name: str

    def __call__(self, *arguments: Any) -> Any:
        return resolve_name(self.name)(*arguments)


@dataclass(frozen=True)
class FileStart:
    """The first bytes of a file, read when first asked for."""

    path: Path

    @cached_property
    def data(self) -> bytes:
        with self.path.open("rb") as stream:
            return stream.read(_HEAD_BYTES)

    @cached_property
    def text(self) -> str:
        """Without leading white space. Only its ASCII is sure to be decoded right."""
        encoding, start = marked_encoding(self.data)
        return self.data[start:].decode(encoding or "latin-1", "replace").lstrip()


@dataclass(frozen=True, eq=False, kw_only=True)
class FormatSpec:
    """How a format is recognised, which options it takes, what its cells are like, and how it is read."""

    name: str
    extensions: tuple[str, ...] = ()
    # A regular expression that is searched for in a Content-Type header.
    content_type: str | None = None
    # Whether a file has this format whatever its name and content type say.
    signature: Callable[[FileStart], bool] = lambda start: False
    # Whether a file with no known extension or content type has this format.
    sniff: Callable[[FileStart], object] | None = None
    # For files that are often mislabelled as this format: the name of the one that they really have.
    relabel: Callable[[FileStart], str | None] | None = None
    # For a format that is a zip inside: whether these entries are its own, and not an archive's.
    sniff_zip: Callable[[list[str]], bool] | None = None
    # The keys of `ReadOptions` that apply. Setting any other is an error.
    options: frozenset[str] = frozenset()

    # What a record is: a row of text cells, a row of typed cells, a JSON object or an XML element.
    record: Literal["text row", "typed row", "object", "element"]
    # Whether its own numbers become text with a decimal point, whatever mark its text cells use.
    native_numbers: bool = False
    # Whether a number in a date field may be a spreadsheet's count of days.
    serial_dates: bool = False
    may_be_empty: bool = False
    # Whether its reader takes a folder of numbered Arrow streams in place of a file.
    in_pieces: bool = False

    read: "Reader"
    # The file's raw cells, for a format that holds grids of them, such as sheets.
    grids: "Callable[[SourceFile], Grids] | None" = None
    # The options that `esker new` writes down for an unknown file.
    survey: "Callable[[SourceFile], dict[str, Any]] | None" = None
    # Rows in which `esker new` looks for tables, where `grids` cannot give them before the options are known.
    sample: "Callable[[SourceFile], list[GridSample]] | None" = None
    # Parses a page of an API whole, given the first page. Without it, `next` and `has_more` do not apply.
    read_page: "Callable[[SourceFile, ParsedPage | None], ParsedPage] | None" = None
    # The first error that a reply to a query lists, as GraphQL's do with status 200.
    listed_error: "Callable[[SourceFile], str | None]" = lambda file: None
    # Joins small files to read them faster. It is given `parts` for those that it leaves alone.
    group: "Callable[[Iterable[SourceFile], Reader], Iterator[FileGroup]] | None" = None

    @property
    def typed_cells(self) -> bool:
        return self.record == "typed row"

    @property
    def is_text(self) -> bool:
        return "encoding" in self.options

    def parts(self, file: "SourceFile") -> "Iterator[Part]":
        """A file's records, after the checks that all formats share."""
        from esker.formats.text import texts_missing

        if not file.size and not self.may_be_empty:
            raise file.error("it is empty", "if it may be, set `allow_empty: true`")
        if file.options.expect_text and self.is_text:
            file.require_texts(texts_missing(file))
        yield from self.read(file)

    def groups(self, files: "Iterable[SourceFile]") -> "Iterator[FileGroup]":
        """The records of consecutive files of this format."""
        from esker.formats.parts import FileGroup
        from esker.formats.tabular.totals import watched_for_total

        if self.group:
            return self.group(files, self.parts)
        # A format with footers looks for a total row itself, above the footer.
        read = self.parts if "skip_footer" in self.options else partial(watched_for_total, read=self.parts)
        return (FileGroup([file], read(file)) for file in files)
