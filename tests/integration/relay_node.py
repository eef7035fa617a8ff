"""relay_node CLIENT SERVICE...: in new namespaces, runs a client in a job's network and then plainly. Prints JSON."""

import hashlib
import json
import socket
import socketserver
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

from ansible_collections.nodemend.hpc.files.agent.checkpoints.account import Account
from ansible_collections.nodemend.hpc.files.agent.checkpoints.network import Network

from tests.waiting import wait_for

NOBODY = 65534
HOSTS = {
    "192.0.2.1": "db.example db",
    "192.0.2.2": "other",
    "192.0.2.3": "unasked",
    "192.0.2.4": "for-root-only",
    "10.200.0.1": "in-the-jobs-subnet",
    "10.128.0.1": "at-the-jobs-address",
    "127.0.1.1": "on-this-node",
    "2001:db8::1": "only-six",
}
received = []


class Service(socketserver.StreamRequestHandler):
    def handle(self):
        wish = self.rfile.readline()
        if wish == b"reset\n":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        elif wish == b"slow\n":
            received.append(None)
            digest = hashlib.sha256()
            while data := self.rfile.read(1 << 20):
                digest.update(data)
                time.sleep(0.02)
            received[-1] = digest.hexdigest()
        while wish == b"echo\n" and (data := self.rfile.read1()):
            self.wfile.write(data)


class Server(socketserver.ThreadingTCPServer):
    address_family, daemon_threads, request_queue_size = socket.AF_INET6, True, 1000


def sh(script):
    subprocess.run(["sh", "-ec", script], check=True)


def set_up_node():
    sh("mount -t tmpfs tmpfs /mnt; ip link set lo up")
    for address in HOSTS:
        sh(f"ip address add {address} dev lo")
    chain = "type filter hook output priority 0; ip daddr 192.0.2.4 skuid != 0 reject;"
    sh(f"nft 'table ip site {{ chain out {{ {chain} }}; }}'")
    Path("/mnt/hosts").write_text("".join(f"{address} {names}\n" for address, names in HOSTS.items()))
    Path("/mnt/files").write_text("passwd: files\ngroup: files\nhosts: files\n")
    Path("/mnt/dns").write_text("hosts: dns\n")
    Path("/mnt/resolv").write_text("nameserver 127.0.0.1\n")
    sh("mount --bind /mnt/hosts /etc/hosts; mount --bind /mnt/files /etc/nsswitch.conf")


def run_client(*prefix):
    user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    command = [*prefix, *user, "/usr/bin/python3", "-Ic", sys.argv[1]]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def take_received():
    wait_for(lambda: None not in received, "the service to read all")
    return [received.pop() for _ in list(received)]


def main():
    set_up_node()
    names = "mount --bind /mnt/dns /etc/nsswitch.conf; mount --bind /mnt/resolv /etc/resolv.conf; echo; exec sleep 200"
    holder = subprocess.Popen(["unshare", "--net", "--mount", "sh", "-ec", names], stdout=subprocess.PIPE)
    holder.stdout.readline()
    view = SimpleNamespace(account=Account.of(NOBODY))
    enclosure = SimpleNamespace(pid=holder.pid, view=view, namespace=lambda kind: f"/proc/{holder.pid}/ns/{kind}")
    network = Network(enclosure, ["127.0.0.1"], 0, "", 0, "1.1", sys.argv[2:])
    network.build()
    for port in (443, 5000, 5001):
        threading.Thread(target=Server(("::", port), Service).serve_forever, daemon=True).start()

    enclosed = run_client("nsenter", f"--target={holder.pid}", "--net", "--mount")
    network.relay.drain()
    holder.kill()
    first, plain = take_received(), run_client()
    seen = {"enclosed": enclosed, "plain": plain, "refused": network.relay.refused}
    print(json.dumps(seen | {"received": [first, take_received()]}))


if __name__ == "__main__":
    main()
