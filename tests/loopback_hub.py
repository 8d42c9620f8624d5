"""A small Hugging Face Hub on loopback, for the real client to talk to, and the `hub` fixture that starts it.

Accounts: alice (paid plan, writes to the organisation lab) and bob (free plan). `hub.token("alice")` may write;
`hub.token("alice", "read")` may not. The machine starts signed out: see `hub.sign_in`.
"""

import base64
import functools
import hashlib
import json
import os
import re
import shutil
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlencode, urlsplit

import datasets
import pytest
from huggingface_hub import constants, hf_api, snapshot_download
from huggingface_hub.repocard import RepoCard

from camo_space.artifacts.catalog import name_backbone

ORGANISATIONS = {"alice": ["lab"], "bob": []}
PAID = {"alice", "lab"}
LICENSES = {"apache-2.0", "mit", "cc0-1.0", "cc-by-4.0", "cc-by-sa-4.0", "cc-by-nc-4.0", "cc-by-nc-sa-4.0", "other"}
PAGE_SIZE = 2


class Request(NamedTuple):
    method: str
    path: str
    user: str | None


class Refusal(Exception):
    def __init__(self, status, message, code=None):
        self.status, self.message, self.code = status, message, code


@dataclass
class Repo:
    id: str
    type: str = "model"
    private: bool = False
    gated: bool = False
    hardware: str | None = None
    variables: dict = field(default_factory=dict)
    commits: dict = field(default_factory=dict)
    """Each commit's files, oldest first."""
    refs: dict = field(default_factory=dict)
    titles: dict = field(default_factory=dict)

    @property
    def head(self):
        return self.refs["main"]

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, changes, title="Update on the website"):
        """Add a commit; a file whose content is None is deleted."""
        files = {**(self.files if self.commits else {}), **changes}
        sha = hashlib.sha1(f"{self.type} {self.id} {len(self.commits)}".encode()).hexdigest()
        self.commits[sha] = {path: content for path, content in files.items() if content is not None}
        self.refs["main"], self.titles[sha] = sha, title
        return sha

    def resolve(self, revision):
        sha = self.refs.get(revision or "main", revision)
        if sha not in self.commits:
            raise Refusal(404, f"Invalid rev id: {revision}", "RevisionNotFound")
        return sha


def is_lfs(path, sample):
    return path.endswith((".safetensors", ".parquet")) or b"\0" in sample[:512]


def oid(path, content):
    if is_lfs(path, content):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def blob_facts(path, content):
    facts = {"size": len(content), "blobId": hashlib.sha1(content).hexdigest()}
    large = {"sha256": oid(path, content), "size": len(content), "pointerSize": 130}
    return facts | ({"lfs": large} if is_lfs(path, content) else {})


def card_metadata(text):
    return RepoCard(text).data.to_dict() if text.startswith("---") else {}


class LoopbackHub:
    def __init__(self, home: Path, monkeypatch):
        self.home, self.cache, self._monkeypatch = home, home / "hub", monkeypatch
        self.repos, self.large_files, self.requests, self.faults = {}, {}, [], []
        self.lock = threading.Lock()
        self._backbones = list(Path(constants.HF_HUB_CACHE).glob("models--*"))
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, self))
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.empty_cache()

    @staticmethod
    def token(user, role="write"):
        return f"hf_{user}_{role}"

    def sign_in(self, user, role="write"):
        """Give the machine a token, as a Space's owner or `hf auth login` would."""
        self._monkeypatch.setenv("HF_TOKEN", self.token(user, role))

    def add(self, repo_id, files, type="model", **settings):
        """Put a repo there without the client. `files` is a folder, or each path's bytes."""
        if isinstance(files, Path):
            files = {file.name: file.read_bytes() for file in files.iterdir()}
        repo = self.repos[type, repo_id] = Repo(repo_id, type, **settings)
        repo.commit({".gitattributes": b"*.safetensors filter=lfs diff=lfs merge=lfs -text\n", **files})
        return repo

    def repo(self, repo_id, type="model"):
        return self.repos[type, repo_id]

    def fail(self, pattern, status, times=sys.maxsize):
        """Answer requests whose "METHOD /path" matches with a status, half a reply ("cut") or a proxy's "page"."""
        self.faults.append([re.compile(pattern), status, times])

    def asked(self, pattern):
        return [request for request in self.requests if re.search(pattern, f"{request.method} {request.path}")]

    def empty_cache(self):
        """Forget all that was pulled from here. The backbones stay, as links to the machine's own copies."""
        shutil.rmtree(self.cache, ignore_errors=True)
        self.cache.mkdir(parents=True)
        for folder in self._backbones:
            (self.cache / folder.name).symlink_to(folder)

    def stop(self):
        """From now on the Hub is unreachable."""
        self._server.shutdown()
        self._server.server_close()


class Handler(BaseHTTPRequestHandler):
    def __init__(self, hub, *args):
        self.hub = hub
        super().__init__(*args)

    def log_message(self, *args):
        pass

    def answer(self):
        address = urlsplit(self.path)
        self.query = parse_qs(address.query)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.reply_headers, self.status = {}, 200
        self.bearer = self.headers.get("Authorization", "").removeprefix("Bearer ")
        known = re.fullmatch(f"hf_({'|'.join(ORGANISATIONS)})_(read|write)", self.bearer)
        self.user, self.role = known.groups() if known else (None, None)
        line = f"{self.command} {address.path}"
        with self.hub.lock:
            self.hub.requests.append(Request(self.command, address.path, self.user))
            fault = self.take_fault(line)
            try:
                if isinstance(fault, int):
                    self.reply_headers["Retry-After"] = "0"
                    raise Refusal(fault, "A planned failure")
                reply = b"<html>Sign in</html>" if fault == "page" else self.route(line)
            except Refusal as refusal:
                self.status, reply = refusal.status, {"error": refusal.message}
                self.reply_headers |= {"X-Error-Message": refusal.message, "X-Error-Code": refusal.code or ""}
                if address.path == "/api/validate-yaml":
                    reply["errors"] = [{"message": refusal.message}]
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(self.status)
        kind = "application/octet-stream" if isinstance(reply, bytes) else "application/json"
        for name, value in {"Content-Type": kind, "Content-Length": len(content), **self.reply_headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def take_fault(self, line):
        for fault in self.hub.faults:
            if fault[2] > 0 and fault[0].search(line):
                fault[2] -= 1
                return fault[1]

    def route(self, line):
        api = r"/api/(model|dataset|space)s/([^/]+/[^/]+)"
        web = r"/(?:(dataset|space)s/)?([^/]+/[^/]+)"
        for pattern, handle in {
            "GET /api/whoami-v2": self.whoami,
            "POST /api/repos/create": self.create,
            "POST /api/validate-yaml": self.validate,
            "GET /api/models": self.listing,
            "PUT /large-files/(.+)": self.store,
            f"GET {api}(?:/revision/(.+))?": self.info,
            f"GET {api}/tree/([^/]+)(?:/(.*))?": self.tree,
            f"GET {api}/commits/(.+)": self.history,
            f"POST {api}/paths-info/(.+)": self.paths_info,
            f"POST {api}/preupload/main": self.preupload,
            f"POST {api}/commit/main": self.commit,
            f"GET {api}/variables": self.variables,
            f"(?:GET|POST) {api}/(?:runtime|hardware)": self.runtime,
            rf"POST {web}\.git/info/lfs/objects/batch": self.batch,
            f"(?:GET|HEAD) {web}/resolve/([^/]+)/(.+)": self.download,
        }.items():
            if match := re.fullmatch(pattern, line):
                return handle(*(group and unquote(group) for group in match.groups()))
        raise Refusal(404, "No such route")

    def owns(self, repo_id):
        return self.user is not None and repo_id.split("/")[0] in (self.user, *ORGANISATIONS[self.user])

    def need_write(self, repo_id):
        self.whoami()
        if self.role != "write" or not self.owns(repo_id):
            raise Refusal(403, "You don't have the rights to write under this namespace")

    def find(self, type, repo_id, write=False):
        repo = self.hub.repos.get((type or "model", repo_id))
        if repo is None or (repo.private and not self.owns(repo_id)):
            if self.bearer:
                self.whoami()
                raise Refusal(404, "Repository not found", "RepoNotFound")
            raise Refusal(401, "Invalid username or password.", "RepoNotFound")
        if write:
            self.need_write(repo_id)
        return repo

    def whoami(self):
        if self.user is None:
            raise Refusal(401, "Invalid credentials in Authorization header")
        return {
            "type": "user",
            "name": self.user,
            "isPro": self.user in PAID,
            "orgs": [{"name": name, "roleInOrg": "write"} for name in ORGANISATIONS[self.user]],
            "auth": {"type": "access_token", "accessToken": {"role": self.role}},
        }

    def need_plan(self, repo_id, hardware):
        if repo_id.split("/")[0] not in PAID and hardware != "zero-a10g":
            raise Refusal(402, "Hosting this Space needs a subscription")

    def create(self):
        asked = json.loads(self.body)
        repo_id, type = f"{asked['organization']}/{asked['name']}", asked.get("type", "model")
        self.need_write(repo_id)
        url = f"{self.hub.url}/{'' if type == 'model' else f'{type}s/'}{repo_id}"
        if (type, repo_id) in self.hub.repos:
            self.status = 409
            return {"url": url, "error": "You already created this repo"}
        files, settings = {}, {"private": asked.get("visibility") == "private"}
        if type == "space":
            self.need_plan(repo_id, asked.get("hardware"))
            # A new Space is not empty: the Hub gives it a README.
            files = {"README.md": f"---\nsdk: {asked['sdk']}\n---\n".encode()}
            settings["hardware"] = asked.get("hardware", "cpu-basic")
            settings["variables"] = {variable["key"]: variable for variable in asked.get("variables", [])}
        self.hub.add(repo_id, files, type, **settings)
        return {"url": url}

    def validate(self):
        metadata = card_metadata(json.loads(self.body)["content"])
        if metadata.get("license", "other") not in LICENSES:
            raise Refusal(400, f'"license" must be one of {sorted(LICENSES)}')
        if len(metadata.get("short_description", "")) > 60:
            raise Refusal(400, '"short_description" length must be less than or equal to 60 characters long')
        return {}

    def summary(self, repo, sha):
        metadata = card_metadata(repo.commits[sha].get("README.md", b"").decode(errors="replace"))
        tags = metadata.get("tags", []) + ([f"license:{metadata['license']}"] if "license" in metadata else [])
        siblings = [
            {"rfilename": path, **(blob_facts(path, content) if "blobs" in self.query else {})}
            for path, content in repo.commits[sha].items()
        ]
        return {"id": repo.id, "sha": sha, "private": repo.private, "tags": tags, "siblings": siblings}

    def info(self, type, repo_id, revision):
        repo = self.find(type, repo_id)
        return self.summary(repo, repo.resolve(revision))

    def history(self, type, repo_id, revision):
        repo = self.find(type, repo_id)
        commits = list(repo.commits)
        return [
            {"id": sha, "title": repo.titles[sha], "message": "", "authors": [], "date": "2026-01-01T00:00:00.000Z"}
            for sha in commits[commits.index(repo.resolve(revision)) :: -1]
        ]

    def listing(self):
        visible = [repo for repo in self.hub.repos.values() if not repo.private or self.owns(repo.id)]
        found = [
            summary
            for summary in (self.summary(repo, repo.head) for repo in visible if repo.type == "model")
            if set(self.query.get("filter", [])) <= set(summary["tags"])
            and self.query.get("search", [""])[0].lower() in summary["id"].lower()
        ]
        start = int(self.query.get("cursor", [0])[0])
        if start + PAGE_SIZE < len(found):
            following = urlencode({**self.query, "cursor": start + PAGE_SIZE}, doseq=True)
            self.reply_headers["Link"] = f'<{self.hub.url}/api/models?{following}>; rel="next"'
        return found[start : start + PAGE_SIZE]

    def entries(self, type, repo_id, revision):
        repo = self.find(type, repo_id)
        files = repo.commits[repo.resolve(revision)]
        folders = {parent.as_posix() for path in files for parent in Path(path).parents[:-1]}
        return [{"type": "directory", "path": path, "oid": "0" * 40} for path in sorted(folders)] + [
            {"type": "file", "path": path, "size": len(content), "oid": oid(path, content)}
            for path, content in files.items()
        ]

    def tree(self, type, repo_id, revision, folder):
        folder, deep = Path(folder or "."), self.query.get("recursive", [""])[0].lower() == "true"
        entries = self.entries(type, repo_id, revision)
        inside = [entry for entry in entries if folder in Path(entry["path"]).parents[: None if deep else 1]]
        if not inside:
            raise Refusal(404, "Entry not found", "EntryNotFound")
        return inside

    def paths_info(self, type, repo_id, revision):
        paths = parse_qs(self.body.decode())["paths"]
        return [entry for entry in self.entries(type, repo_id, revision) if entry["path"] in paths]

    def download(self, type, repo_id, revision, path):
        repo = self.find(type, repo_id)
        if repo.gated and not self.owns(repo_id):
            raise Refusal(403 if self.user else 401, "Access to this repo is restricted", "GatedRepo")
        sha = self.reply_headers["X-Repo-Commit"] = repo.resolve(revision)
        if path not in repo.commits[sha]:
            raise Refusal(404, "Entry not found", "EntryNotFound")
        content = repo.commits[sha][path]
        self.reply_headers["ETag"] = f'"{oid(path, content)}"'
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            first, last = int(wanted[1]), min(int(wanted[2] or len(content)), len(content) - 1)
            self.status, self.reply_headers["Content-Range"] = 206, f"bytes {first}-{last}/{len(content)}"
            return content[first : last + 1]
        return content

    def preupload(self, type, repo_id):
        present = self.find(type, repo_id, write=True).files
        return {
            "files": [
                {
                    "path": (path := file["path"]),
                    "uploadMode": "lfs" if is_lfs(path, base64.b64decode(file["sample"])) else "regular",
                    "shouldIgnore": False,
                    "oid": oid(path, present[path]) if path in present else None,
                }
                for file in json.loads(self.body)["files"]
            ]
        }

    def batch(self, type, repo_id):
        self.find(type, repo_id, write=True)
        objects = json.loads(self.body)["objects"]
        for wanted in objects:
            if wanted["oid"] not in self.hub.large_files:
                wanted["actions"] = {"upload": {"href": f"{self.hub.url}/large-files/{wanted['oid']}"}}
        return {"objects": objects}

    def store(self, sha256):
        if hashlib.sha256(self.body).hexdigest() != sha256:
            raise Refusal(400, "The checksum does not match")
        self.hub.large_files[sha256] = self.body
        return {}

    def commit(self, type, repo_id):
        repo, changes = self.find(type, repo_id, write=True), {}
        for line in map(json.loads, self.body.splitlines()):
            key, value = line["key"], line["value"]
            if key == "header" and value.get("parentCommit", repo.head) != repo.head:
                raise Refusal(412, "A commit has happened since")
            if key == "header":
                title = value["summary"]
            if key == "file":
                changes[value["path"]] = base64.b64decode(value["content"])
            if key == "lfsFile":
                changes[value["path"]] = self.hub.large_files[value["oid"]]
            if key == "deletedFile":
                changes[value["path"]] = None
        sha = repo.commit(changes, title)
        prefix = "" if type == "model" else f"{type}s/"
        return {"commitUrl": f"{self.hub.url}/{prefix}{repo_id}/commit/{sha}", "commitOid": sha}

    def variables(self, type, repo_id):
        return self.find(type, repo_id).variables

    def runtime(self, type, repo_id):
        repo = self.find(type, repo_id, write=self.command == "POST")
        if self.command == "POST":
            self.need_plan(repo_id, flavor := json.loads(self.body)["flavor"])
            repo.hardware = flavor
        return {"stage": "RUNNING", "hardware": {"current": repo.hardware, "requested": repo.hardware}}


@pytest.fixture
def hub(tmp_path_factory, monkeypatch):
    """An empty Hub, an empty cache and no token, for this process and for those that it starts."""
    usual = {"cache_dir": constants.HF_HUB_CACHE, "endpoint": constants.ENDPOINT, "token": False}

    def download_backbone(repo, **options):
        """In this process, the pinned backbones still come from where they did; any other, from loopback."""
        return snapshot_download(repo, **options | (usual if name_backbone(repo).revision else {}))

    monkeypatch.setattr("huggingface_hub.snapshot_download", download_backbone)

    hub = LoopbackHub(tmp_path_factory.mktemp("hf-home"), monkeypatch)
    for name in [name for name in os.environ if re.match("HF_.*(TOKEN|OFFLINE|PROFILE)|HUGGING_FACE_HUB_TOKEN", name)]:
        monkeypatch.delenv(name)
    for name, value in {
        "HF_ENDPOINT": hub.url,
        "HF_HOME": hub.home,
        "HF_HUB_CACHE": hub.cache,
        "HF_HUB_DISABLE_XET": 1,
        "HF_UPDATE_DOWNLOAD_COUNTS": 0,
    }.items():
        monkeypatch.setenv(name, str(value))

    # The libraries read their environment once, at import.
    for name, value in {
        "ENDPOINT": hub.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(hub.cache),
        "HF_TOKEN_PATH": str(hub.home / "token"),
        "HF_HUB_DISABLE_XET": True,
        "HF_HUB_OFFLINE": False,
    }.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(hf_api.api, "endpoint", hub.url)
    yield hub
    hub.stop()


@pytest.fixture
def dataset_hub(hub, monkeypatch):
    """`hub`, for `datasets` too. Add one with `hub.add(id, {"data/train.parquet": content}, type="dataset")`."""
    for name, value in {
        "HF_ENDPOINT": hub.url,
        "HUB_DATASETS_URL": hub.url + "/datasets/{repo_id}/resolve/{revision}/{path}",
        "HF_DATASETS_CACHE": hub.home / "datasets",
        "DOWNLOADED_DATASETS_PATH": hub.home / "datasets" / "downloads",
        "HF_HUB_OFFLINE": False,
        # Both would call other hosts.
        "HF_UPDATE_DOWNLOAD_COUNTS": False,
        "USE_PARQUET_EXPORT": False,
    }.items():
        monkeypatch.setattr(datasets.config, name, value)
    return hub
