import re
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from esker.server.accounts.registry import Accounts


@pytest.fixture(params=["sqlite", "postgres"])
def admin(request, esker):
    flags = ("--accounts", request.getfixturevalue("postgres")) if request.param == "postgres" else ()

    def run(command, *args, code=0, json=False):
        return (esker.json if json else esker)(f"hub.{command}", *args, "--store", "hub", *flags, code=code)

    run("add-user", "ana", "--email", "ana@example.org")
    return run


def test_a_token_is_printed_once_listed_and_revoked(admin):
    secret = admin("create-token", "ana").out
    assert re.fullmatch(r"esk_[0-9a-f]{64}\n", secret)
    lasting = admin("create-token", "ana", "--expires", "never", json=True)["token"]
    admin("create-token", "ana", "--expires", "0")
    listed = admin("tokens")
    assert secret.strip() not in listed.text
    assert [line.split()[-1] for line in listed.lines] == ["state", "active", "active", "expired"]

    assert admin("revoke-token", lasting["id"]).lines == [f"  revoked token {lasting['id']} of ana"]
    assert admin("revoke-token", secret.strip(), json=True)["token"]["state"] == "revoked"
    tokens = admin("tokens", "ana", json=True)["tokens"]
    assert [token["state"] for token in tokens] == ["revoked", "revoked", "expired"]
    assert tokens[0]["expires_at"] > tokens[0]["created_at"]
    assert tokens[1]["expires_at"] is None
    assert "no such token" in admin("revoke-token", "abc", code=1).err


def test_users_and_organisations_share_one_namespace(admin):
    assert admin("add-member", "acme", "ana").lines == ["  created acme · ana is a member of acme"]
    assert admin("add-member", "acme", "ana", json=True)["created"] is False
    assert "already an organisation" in admin("add-user", "acme", "--email", "a@example.org", code=1).err
    assert "already a user" in admin("add-user", "ana", "--email", "a@example.org", code=1).err
    admin("add-user", "ben", "--email", "ben@example.org", json=True)
    assert "'ana' is a user" in admin("add-member", "ana", "ben", code=1).err
    assert "is an organisation" in admin("create-token", "acme", code=1).err
    assert "did you mean 'ana'" in admin("add-member", "other", "anna", code=1).err
    assert "not a member" in admin("create-token", "ben", "--owner", "acme", code=1).err
    admin("remove-member", "acme", "ana", json=True)
    assert "not a member" in admin("remove-member", "acme", "ana", code=1).err


@pytest.mark.parametrize(
    ("handle", "email", "said"),
    [
        ("api", "a@example.org", "reserved"),
        ("_api", "a@example.org", "not a handle"),
        ("Ana", "a@example.org", "not a handle"),
        ("ana\n", "a@example.org", "not a handle"),
        ("ana", "ana", "not an email"),
    ],
)
def test_unfit_users_are_refused(esker, handle, email, said):
    assert said in esker("hub.add-user", handle, "--email", email, code=1).err


def test_a_handle_with_data_needs_claim(esker):
    esker.dataset({"k": "string"}, "k\na\n")
    esker.push()
    esker("hub.add-user", "ana", "--email", "ana@example.org")
    for command in (("hub.add-user", "acme", "--email", "a@example.org"), ("hub.add-member", "acme", "ana")):
        refusal = esker(*command, code=1).err
        assert "acme/t.x" in refusal
        assert "--claim" in refusal
    esker("hub.add-member", "acme", "ana", "--claim")


def test_accounts_need_no_project_and_hold_no_secret(esker):
    (esker.root / "esker.yaml").unlink()
    esker("hub.add-user", "ana", "--email", "ana@example.org", "--store", "files")
    secret = esker("hub.create-token", "ana", "--store", "files").out.strip()
    database = esker.root / ".esker/accounts.db"
    assert secret[4:].encode() not in database.read_bytes()
    assert database.stat().st_mode & 0o777 == 0o600


def test_changes_are_audited_without_secrets(esker):
    esker("hub.add-user", "ana", "--email", "ana@example.org")
    secret = esker("hub.create-token", "ana").out.strip()
    esker("hub.revoke-token", secret)
    trail = esker("audit", "--format", "json").out
    assert all(command in trail for command in ("hub.add-user", "hub.create-token", "hub.revoke-token"))
    assert secret not in trail


def test_unusable_databases_are_explained(esker):
    assert "inside the store" in esker("hub.tokens", "--store", ".", code=2).err
    assert "postgresql://" in esker("hub.tokens", "--accounts", "mysql://host/db", code=2).err
    assert "not a duration" in esker("hub.create-token", "ana", "--expires", "soon", code=2).err
    assert "cannot open" in esker("hub.tokens", "--accounts", esker.write("junk.db", "junk" * 100), code=1).err
    esker("hub.tokens")
    with closing(sqlite3.connect(esker.root / ".esker/accounts.db")) as connection, connection:
        connection.execute("UPDATE hub_format SET version = 2")
    assert "upgrade Esker" in esker("hub.tokens", code=1).err


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_several_servers_can_create_the_database_at_once(request, tmp_path, kind):
    address = request.getfixturevalue("postgres") if kind == "postgres" else str(tmp_path / "accounts.db")

    def join(user):
        with closing(Accounts(address)) as accounts:
            accounts.add_user(user, f"{user}@example.org", lambda handle: None)
            return accounts.add_member("acme", user, lambda handle: None)

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(join, "abcdef")) == [False] * 5 + [True]


def test_only_serving_needs_the_hub_extra(esker, monkeypatch):
    for name in [name for name in sys.modules if name.startswith(("esker.server.web", "esker.server.catalog"))]:
        monkeypatch.delitem(sys.modules, name)
    for name in ("fastapi", "starlette", "uvicorn"):
        monkeypatch.setitem(sys.modules, name, None)
    (esker.root / "hub").mkdir()
    esker("hub.add-user", "ana", "--email", "ana@example.org")
    esker("hub.site", "site")
    assert "'hub' extra" in esker("hub.serve", code=1).err
