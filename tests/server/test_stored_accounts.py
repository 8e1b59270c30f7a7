"""Files written by Esker 0.1, which every later version must open. Their token works nowhere else."""

import shutil
import sqlite3
from contextlib import closing

from harness import ROOT

from esker.config.credentials import credential_for
from esker.config.project import find_project
from esker.contract.references import Dataset
from esker.server.accounts.registry import Accounts

STORED = ROOT / "tests/stored/accounts-1"


def test_the_first_accounts_and_credentials_formats_open_whole(esker):
    database = shutil.copy(STORED / "accounts.db", esker.root)
    with closing(sqlite3.connect(database)) as connection:
        [(upload_id,)] = connection.execute("SELECT upload_id FROM hub_uploads")
    esker.env["ESKER_CREDENTIALS_PATH"] = str(STORED / "credentials")
    with esker.inside():
        credential = credential_for("https://hub.example.org", find_project())
    assert (credential.email, credential.handle) == ("first@example.org", "acme")

    tokens = esker.json("hub.tokens", "--accounts", database)["tokens"]
    assert [(token["handle"], token["owner"], token["state"]) for token in tokens] == [
        ("first", None, "active"),
        ("first", "acme", "active"),
        ("second", None, "active"),
        ("second", None, "expired"),
        ("second", None, "revoked"),
    ]
    with closing(Accounts(database)) as accounts:
        bearer = accounts.holder(credential.token)
        assert (bearer.email, bearer.organisations, bearer.owners) == ("first@example.org", ("acme",), ("acme",))
        assert accounts.upload_began_after(Dataset("acme", "t.x"), "first", upload_id) == 0
    esker("hub.add-member", "acme", "second", "--accounts", database)
