# SPDX-License-Identifier: GPL-3.0-or-later
"""The options of everything that calls the server."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  config:
    description: The client's config file. By default E(NODEMEND_CONFIG), or else C(/etc/nodemend/client.yml).
    type: path
  token:
    description:
      - A token from C(nodemend token). By default E(NODEMEND_TOKEN).
      - A login host needs none, since its agent vouches for the user.
    type: str
"""
