"""Pushes, yanks, gc and reads in random order, against a model that is only a list."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest
from harness.releases import DATASET, committed, folder_hub, staged
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from esker.contract.log import Yank
from esker.contract.references import Reference
from esker.hub.errors import NotOnHub, Refused, UploadGone
from esker.hub.maintenance import collect, faults, whole_log
from esker.hub.releases import read_artifact, resolve
from esker.support.events import SILENT

pytestmark = pytest.mark.slow

VERSIONS = ["1.2.0", "1.10.0", "2.0.0"]


@dataclass
class Known:
    number: int
    version: str
    text: str
    status: str = "live"


class HubAgainstModel(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.hub = folder_hub(self.folder)
        self.releases, self.entries, self.waiting, self.collected = [], 0, [], set()
        self.no_fsync = mock.patch.object(os, "fsync")
        self.no_fsync.start()

    def teardown(self):
        self.no_fsync.stop()
        shutil.rmtree(self.folder)

    def live(self, versions):
        found = [known for known in self.releases if known.status == "live" and known.version in versions]
        return max(found, key=lambda known: (VERSIONS.index(known.version), known.number), default=None)

    def is_refused(self, version, text):
        withdrawn = {known.version for known in self.releases if known.text == text and known.status != "live"}
        is_offered = any(known and known.text == text for known in (self.live([other]) for other in VERSIONS))
        if version in withdrawn or (any(other[0] == version[0] for other in withdrawn) and not is_offered):
            return True
        major = [other for other in VERSIONS if other[0] == version[0]]
        last_of_major = next((known for known in reversed(self.releases) if known.version in major), None)
        baseline = self.live(major) or last_of_major or self.live(VERSIONS)
        is_new = all(known.version != version for known in self.releases)
        return is_new and baseline and VERSIONS.index(version) < VERSIONS.index(baseline.version)

    @rule(version=st.sampled_from(VERSIONS), text=st.sampled_from("abcdef"), at_once=st.sampled_from([1, 1, 0]))
    def push(self, version, text, at_once):
        self.waiting.append((staged(self.hub, text, version), version, text))
        if at_once:
            self.commit()

    @precondition(lambda self: self.waiting)
    @rule()
    def commit(self):
        proposal, version, text = self.waiting.pop()
        if proposal.upload_id in self.collected:
            with pytest.raises(UploadGone):
                committed(self.hub, proposal)
        elif self.is_refused(version, text):
            with pytest.raises(Refused):
                committed(self.hub, proposal)
            self.hub.discard(DATASET, proposal.upload_id)
        else:
            self.entries += 1
            assert committed(self.hub, proposal).number == self.entries
            self.releases.append(Known(self.entries, version, text))

    @precondition(lambda self: self.releases)
    @rule(data=st.data(), status=st.sampled_from(["yanked", "yanked", "live", "purged"]))
    def yank(self, data, status):
        known = self.releases[data.draw(st.integers(0, len(self.releases) - 1))]
        yank = Yank(
            version=known.version, release=known.number, reason="x", undo=status == "live", purge=status == "purged"
        )
        if (known.status, status) == ("purged", "live"):
            with pytest.raises(Refused):
                self.hub.yank(DATASET, yank, "tester", SILENT)
        elif known.status in (status, "purged"):
            assert self.hub.yank(DATASET, yank, "tester", SILENT) is None
        else:
            known.status, self.entries = status, self.entries + 1
            assert self.hub.yank(DATASET, yank, "tester", SILENT).number == self.entries

    @rule(days_later=st.booleans())
    def gc(self, days_later):
        due = {proposal.upload_id for proposal, _, _ in self.waiting} - self.collected if days_later else set()
        for file in self.folder.rglob("*") if days_later else ():
            os.utime(file, (0, 0))
        assert {path.rpartition("/")[2] for path in collect(self.hub, DATASET, "tester")} == due
        self.collected |= due
        self.entries += bool(due)

    def read(self, suffix):
        try:
            release = resolve(self.hub, Reference.parse(f"acme/t.x{suffix}"))
        except NotOnHub:
            return None
        return release.number, read_artifact(self.hub, release, "data.parquet").decode()

    @invariant()
    def reads_agree(self):
        for suffix, versions in {"": VERSIONS, "@^1.2": VERSIONS[:2], **{f"@{v}": [v] for v in VERSIONS}}.items():
            known, copy = self.live(versions), self.folder / f"acme/t.x{suffix}/data.parquet"
            assert self.read(suffix) == (known and (known.number, known.text))
            if "^" not in suffix:
                assert (copy.read_text() if copy.exists() else None) == (known and known.text)
        for known in self.releases:
            expected = None if known.status == "purged" else (known.number, known.text)
            assert self.read(f"@{known.version}+r{known.number}") == expected
        entries = whole_log(self.hub, DATASET)
        assert (len(entries), list(faults(self.hub, DATASET, entries, SILENT))) == (self.entries, [])


TestHubAgainstModel = HubAgainstModel.TestCase
TestHubAgainstModel.settings = settings(max_examples=20, stateful_step_count=20)
