# SPDX-License-Identifier: GPL-3.0-or-later
"""The options by which a BMC's certificate is trusted."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  fingerprint:
    description: For Redfish, the SHA-256 of the BMC's certificate, which is then the only one trusted.
    type: str
  ca_file:
    description:
      - For Redfish, a file of the authorities that may sign the BMC's certificate.
      - With neither this nor O(fingerprint), a public authority must have signed it. It is never left unchecked.
    type: path
"""
