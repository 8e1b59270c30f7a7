"""The options of `run` and `push`. The command line makes its flags from them, so this imports nothing heavy."""

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

from esker.publishing.choice import PipelineChoice
from esker.support.errors import UsageError

if TYPE_CHECKING:
    from esker.config.pipeline import Pipeline

PUSH_ONLY = ("owner", "force_major", "force_untested")
_LONGEST_KEY = 500
_LONGEST_BACKFILL_DAYS = 36_600

# Other commands take these as well.
Rebuild = Annotated[bool, "Build even if nothing that the build depends on has changed."]
Jobs = Annotated[int | None, "How many pipelines, and tasks of each, at once. Default: 1 pipeline, 4 tasks."]
Source = Annotated[Sequence[str], "[NAME=]PATH: read this path or glob in place of the source's address."]


@dataclass(frozen=True, kw_only=True)
class RunOptions(PipelineChoice):
    """What a command was asked to do. A field with a help text is a flag."""

    all: Annotated[bool, "Every active pipeline, upstream first."] = False
    tags: Annotated[Sequence[str], "The active pipelines with this tag. May be repeated.", "tag"] = ()
    with_upstream: Annotated[bool, "First the pipelines that it reads or needs."] = False
    jobs: Jobs = None
    output: Annotated[
        str | os.PathLike[str] | None, "The folder to write to. Default: the project's output folder."
    ] = None
    source: Source = ()
    full_refresh: Annotated[bool, "Build an incremental dataset from its start."] = False
    rebuild: Rebuild = False
    dry_run: Annotated[bool, "Build in a scratch folder; upload nothing and record nothing."] = False
    run_key: Annotated[str | None, "A name for the run. Repeating a key that succeeded does nothing."] = None
    run_date: Annotated[
        str | date | None, "The run's date, as 2025-03-01, or FROM..TO to backfill. Default: today in its time zone."
    ] = None
    ignore_dependencies: Annotated[bool, "Bypass the gates on other pipelines."] = False
    owner: Annotated[str | None, "The handle to publish under."] = None
    force_major: Annotated[bool, "Allow a new major version."] = False
    force_untested: Annotated[bool, "Skip the fixture check."] = False
    push: bool = False
    # True for a model that is built by a command that publishes. Its inputs are then chosen as for a push.
    feeds_push: bool = False
    # The pipelines that the command has built so far, and those of them that it pushed, or would have in a dry run.
    built: frozenset[str] = frozenset()
    pushed: frozenset[str] = frozenset()
    # `source` once it is resolved: absolute paths or globs by source name, where "" stands for the only source.
    source_paths: Mapping[str, str] = field(default_factory=dict)
    # A range in `run_date` once it is resolved: the days that an incremental pipeline fetches for.
    backfill: tuple[date, ...] = ()

    @property
    def command(self) -> str:
        return "push" if self.push else "run"

    @property
    def day(self) -> date | None:
        """`run_date`, parsed. For a range, its last day."""
        return self._run_dates()[-1] if self.run_date is not None else None

    @property
    def is_range(self) -> bool:
        return ".." in str(self.run_date)

    def _run_dates(self) -> list[date]:
        try:
            return [date.fromisoformat(end) for end in str(self.run_date).split("..", 1)]
        except ValueError:
            message = f"--run-date takes a date such as 2025-03-01, not {self.run_date!r}"
            raise UsageError(message, remedy="a range is FROM..TO, as in 2025-03-01..2025-03-31") from None

    def _days_of(self, pipeline: "Pipeline") -> tuple[date, ...]:
        """The days of the range on which the pipeline's cadence fires, or all of them if it has none."""
        from esker.config.cadence import fires_on

        first, last = self._run_dates()
        if not 0 <= (length := (last - first).days) < _LONGEST_BACKFILL_DAYS:
            raise UsageError(f"--run-date {self.run_date} {'ends before it starts' if length < 0 else 'is too long'}")
        days = (first + timedelta(days=offset) for offset in range(length + 1))
        return tuple(day for day in days if not pipeline.cadence or fires_on(pipeline.cadence, day))

    @property
    def chooses(self) -> bool:
        """False under the commands that build but have none of these flags, such as `tick` and `capture`."""
        return self.id is not None or self.all or bool(self.tags) or self.has_filter

    def upstream_remedy(self, command: str, id: str) -> str:
        """How to bring an input up to date, in flags that the running command has."""
        return f"{'pass --with-upstream, or ' if self.chooses else ''}first run: esker {command} {id}"

    def validate(self) -> None:
        super().validate()
        if isinstance(self.tags, str) or isinstance(self.source, str):
            raise TypeError("tags and source take lists")
        if (self.id is not None) + self.all + bool(self.tags) > 1 or not self.chooses:
            remedy = "see 'esker list'; --select and --changed also choose pipelines"
            raise UsageError(f"{self.command} needs exactly one of an ID, --all and --tag", remedy=remedy)
        for name in ("force_major", "force_untested", "source"):
            if getattr(self, name) and self.id is None:
                raise UsageError(f"--{name.replace('_', '-')} needs a single ID")
        if self.run_key is not None and not (0 < len(self.run_key) <= _LONGEST_KEY and self.run_key.isprintable()):
            raise UsageError(f"--run-key takes one line of 1 to {_LONGEST_KEY} characters")
        check_jobs(self.jobs)

    def for_pipeline(self, pipeline: "Pipeline", output: Path | None) -> Self:
        """The options of one selected pipeline. An upstream gets none of the flags that concern the named one."""
        options = replace(self, output=output, run_date=self.day)
        if self.is_range and pipeline.incremental:
            if not (days := self._days_of(pipeline)):
                raise UsageError(f"the cadence of {pipeline.id}, {pipeline.cadence}, has no day in {self.run_date}")
            options = replace(options, run_date=days[-1], backfill=days)
        elif self.is_range and self.id == pipeline.id:
            message = f"--run-date FROM..TO needs an incremental pipeline, and {pipeline.id} is not one"
            raise UsageError(message, remedy="each day would replace the one before; give one date")
        if self.id in (None, pipeline.id):
            return replace(options, source_paths=source_overrides(pipeline, self.source))
        return replace(options, full_refresh=False, force_major=False, force_untested=False)

    def without_push(self) -> Self:
        """The options of a model, which a push builds and tests but does not publish."""
        return replace(self, push=False, feeds_push=self.push or self.feeds_push)

    def for_model(self) -> Self:
        """The options of a model that is built because this pipeline reads it."""
        return replace(self.without_push(), source_paths={}, full_refresh=False, force_untested=False, backfill=())


def check_jobs(jobs: int | None) -> None:
    if jobs is not None and jobs < 1:
        raise UsageError("--jobs is at least 1")


def source_overrides(pipeline: "Pipeline", texts: Sequence[str]) -> dict[str, str]:
    """Each `[NAME=]PATH` as an absolute path by source name. A path may itself hold `=`, as in year=2024/a.csv."""
    names = pipeline.named_sources
    found: dict[str, str] = {}
    for text in texts:
        name, named, path = text.partition("=")
        if not names:
            raise UsageError(f"{pipeline.id} has no source for --source to replace")
        if not (named and name in names):
            if len(names) > 1:
                raise UsageError(f"--source takes NAME=PATH here, where NAME is one of {', '.join(names)}")
            name, path = next(iter(names)), text
        name = "" if pipeline.source else name
        if not path:
            raise UsageError("--source needs a path")
        if name in found:
            raise UsageError("--source is given twice for one source", remedy="to read several files, quote a glob")
        found[name] = _absolute(path)
    return found


def _absolute(text: str) -> str:
    if "://" in text:
        return text
    path, folder = Path(text).expanduser(), Path.cwd()
    is_pattern = glob.escape(text) != text and not path.exists()
    return os.path.normpath((Path(glob.escape(str(folder))) if is_pattern else folder) / path)
