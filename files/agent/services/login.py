"""Vouches for the users who are logged in on this host."""

from __future__ import annotations

import grp
import os
import pwd
import queue

from ....plugins.module_utils.client import Client
from ....plugins.module_utils.errors import NodemendError
from ..agent import Agent
from ..config import Config
from ..local import THREADS_PER_USER, Peer


def start(agent: Agent) -> None:
    """Answer `ticket` requests."""
    config = agent.config
    idle: queue.LifoQueue[Client] = queue.LifoQueue()
    for _ in range(2 * THREADS_PER_USER):
        idle.put(config.client())

    def ticket(peer: Peer) -> object:
        if "login" not in config.duties:
            raise NodemendError(f"{config.name} is not a login host; use one, or set NODEMEND_TOKEN")
        claims = _claims(config, peer.uid)
        client = idle.get()
        try:
            return client.post("/v1/agent/vouch", claims, timeout=10)
        finally:
            idle.put(client)

    agent.local.handlers["ticket"] = ticket


def _claims(config: Config, uid: int) -> dict[str, object]:
    if config.single_user and uid != os.geteuid():
        raise NodemendError("this cluster serves only the user who started it")
    try:
        account = pwd.getpwuid(uid)
    except KeyError:
        raise NodemendError(f"uid {uid} has no account on {config.name}") from None
    operator = config.single_user or uid == 0 or _is_member(account, config.operators)
    return {"user": account.pw_name, "uid": uid, "operator": operator}


def _is_member(account: pwd.struct_passwd, group: str) -> bool:
    try:
        return grp.getgrnam(group).gr_gid in os.getgrouplist(account.pw_name, account.pw_gid)
    except KeyError:
        return False
