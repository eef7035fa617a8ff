"""Statements that are tedious to write so that both databases take them."""

import functools


@functools.cache
def upsert(table: str, key: str, rest: str) -> str:
    """The statement that adds a row, or replaces the one with its key. Both lists of columns are comma-separated."""
    changes = ", ".join(f"{column} = excluded.{column}" for column in rest.split(", "))
    places = ", ".join("?" for _ in f"{key}, {rest}".split(", "))
    return f"INSERT INTO {table} ({key}, {rest}) VALUES ({places}) ON CONFLICT ({key}) DO UPDATE SET {changes}"
