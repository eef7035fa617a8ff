"""A client among several servers, which are doubles."""

import contextlib
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.client import Client
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Unreachable
from ansible_collections.nodemend.hpc.plugins.module_utils.servers import EPOCH

from tests.integration.loopback import write_certificate


class ServerDouble(BaseHTTPRequestHandler):
    """It stands by while its epoch is 0, and else answers with that."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        epoch = self.server.epoch
        status, body = (200 if self.headers["Authorization"] else 401, str(epoch)) if epoch else (503, '{"error":"no"}')
        mark = f"{EPOCH}: {epoch}\r\n" if epoch else ""
        self.wfile.write(f"HTTP/1.1 {status} -\r\n{mark}Content-Length: {len(body)}\r\n\r\n{body}".encode())


def test_a_leader_is_not_obeyed_once_its_successor_has_been_heard(tmp_path):
    write_certificate(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    with contextlib.ExitStack() as stack:
        old, new = servers = [stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), ServerDouble)) for _ in "ab"]
        for server in servers:
            server.socket = context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            stack.callback(server.shutdown)
        urls = ",".join(f"https://127.0.0.1:{server.server_port}" for server in servers)
        client = stack.enter_context(contextlib.closing(Client(urls, str(tmp_path / "ca.pem"), lambda: "secret")))
        old.epoch, new.epoch = 0, 2
        assert client.get("/") == 2
        old.epoch = new.epoch = 1
        for _ in ("on the open connection", "on new ones"):
            with pytest.raises(Unreachable, match="leads no more"):
                client.get("/")
        old.epoch = 3
        assert client.get("/") == 3
