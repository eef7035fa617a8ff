#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: authority
short_description: Keep the cluster's certificate authority on the controller
description:
  - A step of role C(common). It runs on the controller alone.
  - It keeps C(authority.pem), and in C(server.pem) the server's key and certificate, which it renews in the last
    year of the certificate's life or when the server's names change.
author: The Nodemend maintainers
attributes:
  check_mode: {description: Writes nothing., support: full}
options:
  directory: {description: Where the two files are kept., type: path, required: true}
  server_names:
    description: The server's names and addresses. Without any, an existing authority is only read.
    type: list
    elements: str
    default: []
  state: {description: Whether the two files exist., type: str, choices: [present, absent], default: present}
  renew: {description: Give the server a new key and certificate., type: bool, default: false}
  replace: {description: Make a new authority. The old one vouches for it., type: bool, default: false}
"""

EXAMPLES = r"""
# Not for use on its own. Role common runs it.
"""

RETURN = r"""
certificate: {description: The authority's certificate as PEM., type: str, returned: when present}
"""
