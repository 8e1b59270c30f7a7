"""Decides whether a schema may be published as a given version. `check`, `push` and the hub server all use it."""

import hashlib
from collections.abc import Sequence
from typing import Literal

from esker.contract.compatibility import Change, Level, bump, changes, exceeds, required_bump
from esker.contract.log import Entry, Summary, summary_of
from esker.contract.manifest import SCHEMA, Manifest
from esker.contract.references import Dataset, Reference, Version, highest
from esker.contract.schema_json import parse_schema
from esker.hub.archive.archives import read_file
from esker.hub.errors import Refused
from esker.hub.protocol import Hub
from esker.hub.releases import listed_release
from esker.support.models import Record

Outcome = Literal["first", "same", "different", "major", "compatible", "incompatible", "no prior schema", "older"]


class Verdict(Record):
    """The result of comparing a schema with its baseline, the published version that it must be compatible with."""

    owner: str
    id: str
    version: str
    outcome: Outcome
    baseline: str | None = None
    bump: Level | None = None
    required_bump: Level | None = None
    changes: tuple[Change, ...] = ()
    # The baseline had a different schema, which cannot be compared because its files were purged.
    baseline_purged: bool = False

    @property
    def passes(self) -> bool:
        return self.outcome not in ("different", "incompatible", "older")

    def lines(self, verbose: bool = False) -> list[str]:
        """The verdict as it is printed, with the changes that need more than the bump allows."""
        step = f"{self.baseline} → {self.version} ({self.bump})"
        head = {
            "first": f"{self.version} · no prior version",
            "same": f"{self.version} already published",
            "different": f"{self.version} already published with a different schema; bump schema_version",
            "major": f"{step} · major bumps are not diffed",
            "compatible": f"{step} · compatible",
            "incompatible": f"{step} · incompatible",
            "no prior schema": f"{step} · no prior schema to compare",
            "older": f"{self.version} is older than published {self.baseline}; bump schema_version",
        }[self.outcome]
        allowed: Level = self.bump if self.bump and self.outcome == "incompatible" else "patch"
        listed = [] if self.outcome == "major" and not verbose else self.changes
        messages = [change.message for change in listed if exceeds(change.level, allowed)]
        needed = [f"required bump: {self.required_bump}"] if self.required_bump and not self.passes else []
        purged = [f"{self.baseline} was purged, so another schema requires --force-major"] * self.baseline_purged
        return [head, *messages, *needed, *purged]

    def enforce(self, force_major: bool) -> None:
        if self.outcome == "major" and not force_major:
            raise Refused(f"major bump {self.baseline} → {self.version} requires --force-major")
        if not self.passes or (self.baseline_purged and not force_major):
            head, *rest = self.lines()
            raise Refused(f"{self.owner}/{self.id}@{head}" if self.outcome == "different" else head, details=rest)


def judge(hub: Hub, dataset: Dataset, head: Entry | None, version: str, schema: bytes) -> Verdict:
    """Compare a schema.json, offered as `version`, with its baseline in the log that ends at `head`."""
    verdict = Verdict(owner=dataset.owner, id=dataset.id, version=version, outcome="first")
    baseline = _baseline(head, version)
    if not head or not baseline:
        return verdict
    verdict = verdict.model_copy(update={"baseline": baseline})
    if Version.of(version) < Version.of(baseline):
        return verdict.model_copy(update={"outcome": "older"})

    prior = listed_release(hub, dataset, head, baseline, _release_to_compare(head.summary, baseline))
    listed = prior.manifest.artifacts.get(SCHEMA)
    identical = listed is not None and listed.sha256 == hashlib.sha256(schema).hexdigest()
    if version == baseline and (identical or not listed):
        return verdict.model_copy(update={"outcome": "same"})

    yanked = head.summary.yanked.get(prior.number)
    purged = bool(yanked and yanked.purged)
    found: Sequence[Change] | None = () if identical else None
    if listed and not identical and not purged:
        found = changes(parse_schema(read_file(hub, prior, SCHEMA)), parse_schema(schema))
    needed = None if found is None else required_bump(found)
    step = None if version == baseline else bump(baseline, version)
    update = {"outcome": _outcome(step, needed), "bump": step, "required_bump": needed, "changes": tuple(found or ())}
    return verdict.model_copy(update=update | {"baseline_purged": purged and update["outcome"] == "no prior schema"})


def baseline_release(head: Entry, version: str) -> int | None:
    """The number of the release that a push of `version` is compared with, in the log that ends at `head`."""
    baseline = _baseline(head, version)
    return _release_to_compare(head.summary, baseline) if baseline else None


def _baseline(head: Entry | None, version: str) -> str | None:
    summary = summary_of(head)
    if version in summary.versions:
        return version
    same_major = [other for other in summary.versions if Version.of(other).major == Version.of(version).major]
    live = [other for other in same_major if other in summary.live]
    if same_major and not live:
        # Readers of this major would be upgraded from a yanked release onto the new one.
        return max(same_major, key=lambda other: summary.versions[other].newest)
    return highest(live or summary.live)


def _release_to_compare(summary: Summary, version: str) -> int:
    """All releases of a version have one schema, so any that still has its files will do."""
    state = summary.versions[version]
    kept = [number for number, yanked in summary.yanked.items() if yanked.version == version and not yanked.purged]
    return state.live or max(kept, default=state.newest)


def _outcome(step: Level | None, needed: Level | None) -> Outcome:
    if step is None:
        return "different"
    if step == "major":
        return "major"
    if needed is None:
        return "no prior schema"
    return "incompatible" if exceeds(needed, step) else "compatible"


def refuse_yanked_data(hub: Hub, dataset: Dataset, head: Entry | None, manifest: Manifest) -> None:
    """A scheduled push must not bring back what a person withdrew. Only a new major version starts afresh."""
    version = manifest.schema_version
    for number, yanked in summary_of(head).yanked.items():
        if yanked.data_hash != manifest.data_hash or bump(yanked.version, version) == "major":
            continue
        # If another version still offers this data, the yank was not about the data.
        if head and yanked.version != version and _is_live(hub, dataset, head, manifest.data_hash):
            continue
        release = Reference(dataset, yanked.version, number)
        remedy = (
            "it was purged, so 'yank --undo' cannot bring it back: correct the data, or start a new major version"
            if yanked.purged
            else f"correct the data, or bring it back with: esker yank --undo {release}"
        )
        raise Refused(f"this is the data of {release}, which was yanked: {yanked.reason}", remedy=remedy)


def _is_live(hub: Hub, dataset: Dataset, head: Entry, data_hash: str) -> bool:
    releases = (listed_release(hub, dataset, head, version, number) for version, number in head.summary.live.items())
    return any(release.manifest.data_hash == data_hash for release in releases)
