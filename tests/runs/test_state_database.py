"""The state database itself: reaching it, its format, and the sample that this format first wrote."""

import shutil

import pytest
import sqlalchemy as sa
from harness import ROOT, free_port
from harness.tasks import CSV, FIELDS, OK, attempts, marks, ran, state, states, statuses, tasks

from esker.config.project import find_project
from esker.runs.state import tables
from esker.runs.state.database import probe_state


def probe(esker):
    with esker.inside():
        return probe_state(find_project())


@pytest.mark.parametrize("address", ["server", "junk.db", "junk.db/below.db", "mysql://127.0.0.1/x"])
def test_an_unusable_database_stops_all_work(esker, address):
    esker.pipeline("P", tasks={"t": marks("p")})
    esker.write("junk.db", "not a database " * 100)
    server = f"postgresql://me:s3cret@127.0.0.1:{free_port()}/x"
    esker.env["ESKER_STATE_URL"] = server if address == "server" else address
    error = esker("run", "P", code=1).err
    assert "state" in error
    assert "s3cret" not in error
    assert (ran(esker), probe(esker)[0]) == ([], False)


def test_doctor_looks_without_creating(shared):
    shared.pipeline("P", tasks={"t": OK})
    assert probe(shared)[0]
    assert not (shared.root / ".esker").exists()
    shared("run", "P")
    assert probe(shared)[1].endswith(f"format {tables.REVISION}")


def test_a_newer_format_is_refused(shared):
    shared.pipeline("P", tasks={"t": OK})
    shared("run", "P")
    with state(shared) as session:
        session.execute(tables.version.update().values(version_num="9999"))
    for args in ("run P", "status P --latest"):
        assert "upgrade Esker" in shared(*args.split(), code=1).err


def schema_of(session):
    found = sa.inspect(session.connection)
    triggers = {
        "sqlite": "SELECT sql FROM sqlite_master WHERE type = 'trigger'",
        "postgresql": "SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal",
    }
    parts = {"triggers": sorted(session.connection.exec_driver_sql(triggers[found.dialect.name]).scalars())}
    for table in found.get_table_names():
        for look in (found.get_columns, found.get_indexes, found.get_unique_constraints, found.get_foreign_keys):
            parts[table, look.__name__] = sorted(map(repr, look(table)))
        parts[table, "key"] = found.get_pk_constraint(table)["constrained_columns"]
    return parts


def test_the_migrations_give_the_schema_of_a_fresh_database(shared):
    shared.pipeline("P", tasks={"t": OK})
    shared("run", "P")
    with state(shared) as session:
        fresh = schema_of(session)
        tables.metadata.drop_all(session.connection)
        tables.version.create(session.connection)
    assert "older format" in shared("history", "P", "--all", code=1).err
    shared("tick")
    with state(shared) as session:
        assert schema_of(session) == fresh
        assert session.execute(sa.select(tables.version)).scalar_one() == tables.REVISION


def test_the_stored_sample_opens_whole(esker):
    """tests/stored/state.db was written by version 0.1.0. It must never be written anew."""
    shutil.copy(ROOT / "tests/stored/state.db", esker.write(".esker/state.db", ""))
    esker.dataset(FIELDS, CSV)
    esker.pipeline("P", cadence="daily", needs=["t.x"], tasks={"other": OK})
    assert esker.json("resume", "t.x")["was_paused"]
    assert (statuses(esker, "P"), statuses(esker, "t.x")) == (["SKIPPED", "FAILED"], ["SUCCESS"])
    assert states(esker, "P") == {"extract": "success", "load": "failed", "report": "blocked by failure"}
    assert tasks(esker, "t.x")["publish"]["rows_written"] == 2
    assert "t.x.publish had data in run 2" in esker("explain", "P", "--task_code", "extract", "--latest").out
    assert esker("logs", "P", "--task_code", "load", "--latest").lines.count("no room") == 2
    audit = esker.json("audit")
    assert [request["command"] for request in audit["requests"]] == ["tick", "push", "tick", "pause", "resume"]
    assert ("DELETE", "P.load") in [(change["operation"], change["row"]) for change in audit["changes"]]
    assert "nothing is due" in esker("tick", "--now", "2025-03-01").out
    esker.write("pipelines/P/mended", "")
    esker("retry", "P", "--latest")
    assert attempts(esker, "P", "load") == ["FAILED", "FAILED", "SUCCESS"]
    assert "nothing new" in esker("tick", "--now", "2025-03-02").out
