"""Limits that the server enforces and other parts must know."""

MAX_ARRAY = 100_000
MAX_OUTPUT = 256 << 20
MAX_SECONDS = 10 * 365 * 86400
