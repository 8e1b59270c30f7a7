import math
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
from harness.releases import DATASET, FIELDS, folder_hub, publish, pulled, staged

from esker.contract.log import release_entry
from esker.contract.references import BadReference, Reference
from esker.hub import layout
from esker.hub.errors import DamagedHub
from esker.hub.log import LogReader
from esker.hub.moments import entry_at
from esker.support.events import Events


def day(n):
    return datetime(2020, 1, 1, 12, tzinfo=UTC) + timedelta(days=n - 1)


def on_day(n):
    """Sets the clock that dates the log's entries."""
    clock = mock.Mock(**{"now.return_value": day(n)})
    return mock.patch("esker.hub.releases.datetime", clock), mock.patch("esker.hub.backends.storage.datetime", clock)


def publish_on(esker, n, *args, **keys):
    with on_day(n)[0]:
        publish(esker, n, *args, **keys)


def yank_on(esker, n, release, *args):
    with on_day(n)[1]:
        esker("yank", f"acme/t.x@1.0.0+r{release}", "--reason", "wrong", *args)


class DatedLog(LogReader):
    def __init__(self, folder, days):
        manifest, self.files, self.head = staged(folder_hub(folder), "x").manifest, {}, None
        for number, n in enumerate(days, 1):
            dated = manifest.model_copy(update={"release": number, "published_at": day(n)})
            self.head = release_entry(self.head, "upload", dated)
            self.files[layout.entry_path(DATASET, number)] = self.head.stored

    def read(self, path):
        self.reads += 1
        return self.files.get(path)

    def number_on(self, n):
        self.reads, self.warnings = 0, []
        found = entry_at(self, DATASET, self.head, day(n), Events(self.warnings.append))
        return found.number if found else 0


def test_the_reads_are_logarithmic(tmp_path):
    log = DatedLog(tmp_path, range(1, 301))
    for n in range(302):
        assert log.number_on(n) == min(n, 300)
        assert (log.reads <= math.log2(300) + 3, log.warnings) == (True, [])


@pytest.mark.parametrize("wrong_day", [-500, 500])
def test_one_wrong_clock_moves_only_the_answers_beside_it(tmp_path, wrong_day):
    for wrong in range(2, 17):
        log = DatedLog(tmp_path, [wrong_day if n == wrong else n for n in range(1, 18)])
        for n in range(18):
            found = log.number_on(n)
            assert found == n or (log.warnings and wrong - 1 <= min(n, found) <= max(n, found) <= wrong + 1)
            assert found <= n or found == wrong


def test_a_missing_or_altered_entry_is_damage(tmp_path):
    log = DatedLog(tmp_path, range(1, 9))
    path = layout.entry_path(DATASET, 4)
    log.files[path] = log.files[path].replace(b"2020-01-04", b"2020-01-03")
    with pytest.raises(DamagedHub, match="entry 4 is not the one"):
        log.number_on(3)
    del log.files[path]
    with pytest.raises(DamagedHub, match="entry 4 is missing"):
        log.number_on(3)


@pytest.mark.parametrize(
    ("moment", "said"),
    [("2020-02-30", "not a day"), ("2020-01-01T12:00:00", "no time zone"), ("2020-1-1", "not a reference")],
)
def test_a_bad_moment(moment, said):
    with pytest.raises(BadReference, match=said):
        Reference.parse(f"acme/t.x@{moment}")


def test_a_moment_means_what_the_name_meant_then(esker):
    publish_on(esker, 1)
    publish_on(esker, 2)
    yank_on(esker, 3, 2)
    publish_on(esker, 4, version="1.1.0")
    publish_on(esker, 5)
    meant = {"01": 1, "02T11:59:59.9Z": 1, "02T12:00:00Z": 2, "02T12:30+01:00": 1, "02": 2, "03": 1, "04": 4, "05": 4}
    assert {moment: pulled(esker, f"acme/t.x@2020-01-{moment}")[0][1] for moment in meant} == meant
    assert "r2 was yanked: wrong" in esker("pull", "acme/t.x@2020-01-02").err
    assert "had no release yet at 2019-12-31" in esker("pull", "acme/t.x@2019-12-31", code=1).err
    assert esker.json("diff", "acme/t.x@2020-01-01", "acme/t.x@2020-01-04")["changed"] == 1
    assert esker.json("trace", "acme/t.x@2020-01-02", "--key", "a")["row"]["n"] == 2
    listed = esker.json("releases", "acme/t.x@2020-01-02")["releases"]
    assert [(one["release"], one["status"]) for one in listed] == [(2, "yanked"), (1, "live")]
    assert [one["release"] for one in esker.json("releases", "acme/t.x@1.0.0", "--limit", 2)["releases"]] == [5, 2]
    esker("releases", "acme/t.x", "--limit", 0, code=2)
    yank_on(esker, 6, 2, "--purge")
    assert "r2 was yanked and purged" in esker("pull", "acme/t.x@2020-01-02", code=1).err


def test_a_source_takes_the_lock_only_for_the_same_moment(esker):
    publish_on(esker, 1)
    publish_on(esker, 2)
    esker.pipeline("t.y", schema_version="1.0.0", source={"dataset": "acme/t.x@2020-01-01"}, fields=FIELDS)
    esker("add", "acme/t.x")
    assert esker.build(id="t.y") == [("a", 1)]
    assert esker.json("add", "acme/t.x@2020-01-01")["locked"]["reference"] == "acme/t.x@2020-01-01"
    esker("upgrade", "--check")
    (esker.root / "hub").rename(esker.root / "gone")
    assert esker.build(id="t.y") == pulled(esker, "t.x") == [("a", 1)]


def test_a_moment_that_has_not_passed_is_not_final(esker):
    ref = f"acme/t.x@{datetime.now(UTC).date() + timedelta(days=1)}"
    publish(esker, 1)
    assert "has not passed yet" in esker("add", ref).err
    publish(esker, 2)
    assert (pulled(esker, ref), pulled(esker, "t.x")) == ([("a", 2)], [("a", 1)])
    esker("upgrade", "--check", code=1)
