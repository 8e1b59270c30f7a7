"""Picks the run that `--run-id`, `--run-key` or `--latest` names."""

from dataclasses import dataclass

from esker.runs.model import PipelineRun
from esker.runs.state import reads
from esker.runs.state.database import Session
from esker.runs.state.tables import runs
from esker.support.errors import PermanentError, UsageError

_LARGEST_ID = 2**31 - 1


class RunStateError(PermanentError):
    """No run matches, or a run is in the way."""

    exit_code = 9


@dataclass(frozen=True)
class RunLookup:
    """The flags that name a run. With none, it finds the unfinished run."""

    run_id: int | str | None = None
    run_key: str | None = None
    latest: bool = False

    def __post_init__(self) -> None:
        if (self.run_id is not None) + (self.run_key is not None) + self.latest > 1:
            raise UsageError("give only one of --run-id, --run-key and --latest")

    @property
    def given(self) -> bool:
        return self != RunLookup()

    def find(self, session: Session, pipeline: str) -> PipelineRun | None:
        ours = runs.c.pipeline == pipeline
        if self.run_key is not None:
            return reads.run_by_key(session, pipeline, self.run_key)
        if self.run_id is None:
            return reads.find_run(session, ours) if self.latest else reads.open_run(session, pipeline)
        text = str(self.run_id).lower()
        is_number = text.isdecimal() and len(text) <= 10 and int(text) <= _LARGEST_ID
        return reads.find_run(session, ours, runs.c.id == int(text) if is_number else runs.c.run_id == text)

    def require(self, session: Session, pipeline: str) -> PipelineRun:
        if run := self.find(session, pipeline):
            return run
        recent = reads.recent_runs(session, pipeline, 5)
        what = "unfinished run" if not self.given else f"run {self.run_id or f'with the key {self.run_key!r}'}"
        raise RunStateError(
            f"{pipeline} has no {what}" if recent else f"{pipeline} has no runs yet",
            details=[f"{run.id}  {run.status}  {run.run_date}  {run.run_key}" for run in recent],
            remedy="choose one with --latest, --run-id N or --run-key KEY"
            if recent
            else f"start one: esker run {pipeline}",
        )
