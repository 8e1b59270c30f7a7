"""A hub server on loopback, and a client that speaks its routes without any of Esker's own checks."""

import hashlib
import json
import threading
from contextlib import closing, contextmanager

import httpx

from esker.config.project import find_project
from esker.contract.manifest import UPLOADED
from esker.server.accounts.registry import Accounts
from esker.server.storage import ServerStorage, accounts_address
from esker.server.web.startup import hub_server, listen
from esker.support.events import Events
from harness import Workspace


class Server:
    """`first` is a member of acme, and `second` of nothing."""

    def __init__(self, admin, url, accounts, log):
        self.admin, self.url, self.accounts, self.log = admin, url, accounts, log
        self.store = admin.root / "hub"
        self.http = httpx.Client(base_url=url, trust_env=False, timeout=60)

    def token(self, user="first", owner=None, lifetime=None):
        return self.accounts.create_token(user, owner, lifetime)[0]

    def connect(self, workspace, user="first"):
        workspace.env |= {"ESKER_HUB_URL": self.url, "ESKER_TOKEN": self.token(user)}
        return workspace

    def client(self, user="first", token=None):
        return RawClient(self.http, token or self.token(user))

    def visible(self):
        """All that a reader of the store can reach."""
        files = [path for path in self.store.rglob("*") if path.is_file() and "_releases" not in path.parts]
        return {path: path.read_bytes() for path in files}


@contextmanager
def running(folder, *, private=False, settings="", store=None, accounts=None):
    """Serves from a thread of this process, which is many times quicker to start than `esker hub.serve`."""
    admin, log = Workspace(folder, settings), []
    with admin.inside():
        project = find_project()
        opened = ServerStorage.open(project, store)
        known = Accounts(accounts_address(project, store, accounts))
    if not known.tokens():
        for user in ("first", "second"):
            known.add_user(user, f"{user}@example.org", lambda handle: None)
            known.create_token(user, None, None)
        known.add_member("acme", "first", lambda handle: None)
    server = hub_server(project, opened, known, private, Events(lambda event: log.append(event.text)))
    with closing(known), listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        hub = Server(admin, f"http://127.0.0.1:{listener.getsockname()[1]}", known, log)
        try:
            hub.http.get("/_esker.json").raise_for_status()
            yield hub
        finally:
            hub.http.close()
            server.should_exit = True
            thread.join()


class Parcel:
    """The files and manifest of a release, to be sent as they are or spoilt first."""

    def __init__(self, files, manifest):
        self.files, self.manifest = dict(files), json.loads(json.dumps(manifest))

    @classmethod
    def built(cls, folder, fields, content, **keys):
        workspace = Workspace(folder)
        workspace.dataset(fields, content, **keys)
        workspace.push()
        copies = folder / "hub/acme/t.x"
        return cls({n: (copies / n).read_bytes() for n in UPLOADED}, json.loads((copies / "manifest.json").read_text()))

    def copy(self, **fields):
        return Parcel(self.files, self.manifest | fields)

    def with_file(self, name, content):
        """A copy whose manifest and lineage tell the truth about the hash of the new content."""
        parcel, digest = self.copy(), hashlib.sha256(content).hexdigest()
        parcel.files[name] = content
        parcel.manifest["artifacts"][name] = {"sha256": digest, "bytes": len(content)}
        if name == "lineage.json":
            parcel.manifest["lineage_hash"] = f"sha256:{digest}"
        if name != "data.parquet":
            return parcel
        parcel.manifest["content_hash"] = f"sha256:{digest}"
        lineage = json.loads(parcel.files["lineage.json"]) | {"content_hash": f"sha256:{digest}"}
        return parcel.with_file("lineage.json", json.dumps(lineage).encode())


class RawClient:
    def __init__(self, http, token):
        self.http, self.token = http, token

    def send(self, method, path, dataset="acme/t.x", **request):
        headers = {"Authorization": f"Bearer {self.token}"}
        return self.http.request(method, f"/_api/{dataset}/{path}", headers=headers, **request)

    def begin(self):
        return self.send("POST", "uploads", json={}).raise_for_status().json()["upload_id"]

    def put(self, upload, name, content):
        return self.send("PUT", f"uploads/{upload}/{name}", content=content)

    def upload(self, parcel):
        upload = self.begin()
        for name, content in parcel.files.items():
            self.put(upload, name, content).raise_for_status()
        return upload

    def commit(self, upload, parcel, after=0, **more):
        return self.send(
            "POST", "commit", json={"upload_id": upload, "after": after, "manifest": parcel.manifest, **more}
        )

    def publish(self, parcel, after=0, **more):
        return self.commit(self.upload(parcel), parcel, after, **more)
