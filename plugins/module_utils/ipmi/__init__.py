"""Talks to a BMC, in band, or over the LAN by IPMI or Redfish."""
