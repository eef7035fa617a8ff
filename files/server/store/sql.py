"""What helps to write statements and values that both databases take."""

import functools

from ....plugins.module_utils.text import printable


@functools.cache
def upsert(table: str, key: str, rest: str) -> str:
    """The statement that adds a row, or replaces the one with its key. Both lists of columns are comma-separated."""
    changes = ", ".join(f"{column} = excluded.{column}" for column in rest.split(", "))
    places = ", ".join("?" for _ in f"{key}, {rest}".split(", "))
    return f"INSERT INTO {table} ({key}, {rest}) VALUES ({places}) ON CONFLICT ({key}) DO UPDATE SET {changes}"


def indexable(name: str) -> str:
    """A name that a node chose, as text that is short enough for an entry of PostgreSQL's indexes."""
    return printable(name)[:500]
