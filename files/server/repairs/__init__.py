"""Remediation: which playbook to play against which node, and when to stop and call a person."""
