"""A SeaweedFS S3 server on loopback, with one bucket and one key."""

import json
import secrets
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

BUCKET = "agents"
_SERVICES = ("master", "volume", "filer", "s3")


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class S3:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        names = [f"{service}.port{kind}" for service in _SERVICES for kind in ("", ".grpc")]
        self._ports = dict(zip(names, free_ports(len(names)), strict=True))
        key, secret = "fleet", secrets.token_hex()
        identity = {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['s3.port']}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_REGION": "us-east-1",
        }
        self._store = S3Store(
            BUCKET,
            endpoint=self.environment["AWS_ENDPOINT_URL"],
            access_key_id=key,
            secret_access_key=secret,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def start(self) -> None:
        """Returns once it takes a write. An administrator's first write creates the bucket."""
        options = self._ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": self._folder,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 32,
            "volume.preStopSeconds": 0,
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
        with (self._folder / "weed.log").open("ab") as log:
            self._process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
        give_up = time.monotonic() + 90
        while time.monotonic() < give_up and self._process.poll() is None:
            with suppress(BaseError, OSError):
                for _ in range(2):  # a new server takes one write, and holds the next until it has made its volumes
                    self._store.put("ready", b"yes")
                return
            time.sleep(0.2)
        self._process.kill()
        raise RuntimeError(f"SeaweedFS did not start: see {self._folder / 'weed.log'}")

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """It accepts connections and answers none."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def versions(self, prefix: str) -> dict[str, str]:
        return {found["path"]: found["e_tag"] for found in self._store.list(prefix).collect()}

    def download(self, prefix: str, folder: Path) -> Path:
        for key in self.versions(prefix):
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / key).write_bytes(self._store.get(key).bytes())
        return folder / prefix
