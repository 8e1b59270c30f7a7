"""Decides whether a build can be skipped, and records what the next one needs to decide that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from esker.build.incremental import Base
from esker.build.parts import CellSource
from esker.build.plan import Plan
from esker.build.secret_search import holds_secret
from esker.config.secrets import secrets_to_withhold
from esker.contract.lineage import Batch, Lineage, lineage_id
from esker.contract.outcome import BuildOutcome
from esker.publishing.job import Counts, Job
from esker.publishing.outputs import output_of
from esker.publishing.skipping.digest import build_digest, is_repeatable
from esker.publishing.skipping.earlier import EarlierBuild, copy_verified, earlier_builds
from esker.publishing.skipping.messages import KeptMessages, MessageRecorder, kept_messages, messages_path
from esker.sources.chunks import Reading
from esker.sources.prefetch import SourceFiles
from esker.sources.reader import without_repeats
from esker.support.events import Events
from esker.support.files import replace_text, sha256_of
from esker.support.masking import mask

if TYPE_CHECKING:
    from esker.hub.client.cache import CachedRelease


@dataclass(frozen=True)
class ReusedBuild:
    """An earlier build's verified files in the scratch folder, and its batches as they were fetched this time."""

    path: Path
    rejected: Path | None
    lineage: Lineage
    outcome: BuildOutcome
    fetched: Sequence[Batch]


def may_skip(job: Job, plan: Plan) -> bool:
    """A cluster's workers fetch for themselves, and a backfill is many builds."""
    is_on_cluster = job.project.settings.cluster and not plan.query
    return not is_on_cluster and not job.options.backfill and is_repeatable(job.pipeline)


class Skipper:
    """Fetches the files of one build. If it is not skipped, it reads them with `readers` and reports to `events`."""

    def __init__(
        self, job: Job, plan: Plan, base: Base | None, readings: Mapping[str, Reading], events: Events
    ) -> None:
        self._job, self._plan, self._base = job, plan, base
        # Fetching always happens, so its messages are not recorded.
        self._outer = without_repeats(events)
        self.sources, self._recorder = SourceFiles(readings, self._outer), MessageRecorder(self._outer)
        self.events = self._recorder.events

    def readers(self) -> Mapping[str, CellSource]:
        return self.sources.readers(self.events)

    def reuse(self, last: "CachedRelease | None", scratch: Path) -> ReusedBuild | None:
        """An earlier build that this one would only repeat. Its messages are given again."""
        for earlier in () if self._job.options.rebuild else earlier_builds(self._job, last):
            if self._is_repeat_of(earlier) and (reused := self._take(earlier, scratch)):
                return reused
        return None

    def record(self, lineage: Lineage, counts: Counts, rejected: Path | None) -> BuildOutcome | None:
        """The outcome of a build that was not skipped. Its messages are kept on this machine."""
        if not self._digest:
            return None
        messages = tuple(self._recorder.messages)
        if (messages or rejected) and not self._job.options.dry_run:
            kept = KeptMessages(digest=self._digest, messages=messages, rejected=rejected and sha256_of(rejected))
            replace_text(messages_path(self._job), kept.model_dump_json())
        return BuildOutcome(
            digest=self._digest,
            result=lineage.result_digest(),
            counts=counts.model_dump(),
            doubts=tuple(sorted({message.doubt for message in messages if message.doubt})),
            has_notes=any(not message.doubt for message in messages),
        )

    @cached_property
    def _digest(self) -> str | None:
        return build_digest(self._plan, self._base, self.sources)

    def _is_repeat_of(self, earlier: EarlierBuild) -> bool:
        """It stops fetching at the first new file, so that a changed source is still read while it arrives."""
        known = {batch.lineage_id for batch in earlier.lineage.batches}
        has_only_known_files = all(lineage_id(file.address, file.sha256) in known for file in self.sources)
        return has_only_known_files and any(self.sources) and self._digest == earlier.outcome.digest

    def _take(self, earlier: EarlierBuild, scratch: Path) -> ReusedBuild | None:
        job, outcome = self._job, earlier.outcome
        kept = kept_messages(job, outcome.digest) or KeptMessages(digest=outcome.digest)
        if not kept.messages and (outcome.has_notes or not set(outcome.doubts) <= set(job.pipeline.accept)):
            return None
        path, rejected = scratch / "reused.parquet", scratch / "reused.jsonl" if outcome.counts["rejected"] else None
        if rejected and not self._copy_rejected(kept, rejected):
            return None
        # Today's secrets are no part of the digest. Where they matter, a real build says how.
        if "secret_in_data" in outcome.doubts or not earlier.copy_rows(path) or holds_secret(self._plan, path):
            return None
        for message in kept.messages:
            self._outer.callback(replace(message, text=mask(message.text)))
        return ReusedBuild(path, rejected, earlier.lineage, outcome, self._fetched_now(earlier.lineage))

    def _copy_rejected(self, kept: KeptMessages, target: Path) -> bool:
        """False also if the pipeline has secrets, since the file was masked for those of another day."""
        if not kept.rejected or secrets_to_withhold(self._plan.project, self._plan.pipeline, self._plan.scope).forms:
            return False
        return copy_verified(output_of(self._job).rejected, kept.rejected, target)

    def _fetched_now(self, lineage: Lineage) -> list[Batch]:
        """The batches of this fetch and of its query, with today's times and upstream releases."""
        files = {lineage_id(file.address, file.sha256): file for file in self.sources}
        batches = []
        for batch in lineage.batches:
            if file := files.get(batch.lineage_id):
                batches.append(batch.model_copy(update={"fetched_at": file.fetched_at, "upstream": file.upstream}))
            elif set(batch.inputs) == files.keys():
                batches.append(batch.model_copy(update={"fetched_at": datetime.now(UTC)}))
        return batches
