#!/usr/bin/python3
"""A licensed solver. Like a FlexLM client, it holds a connection and checks out again when that is reset."""

import os
import socket
import subprocess


def check_out():
    with socket.create_connection(("licences", 27000)) as manager:
        host, port = manager.makefile().readline().split()
    return socket.create_connection((host, int(port))).makefile("rw", 1)


def ask(vendor, text):
    print(text, file=vendor, flush=True)
    return vendor.readline()


vendor = check_out()
for stage in ("saved", "lost", None):
    try:
        grant = ask(vendor, f"before {stage}")
    except ConnectionResetError:
        vendor = check_out()
        grant = ask(vendor, f"before {stage}")
    with open("grants", "a") as grants:
        grants.write(grant)
    if stage:
        subprocess.run([os.environ["GATE"], stage], check=True)
print("solved")
