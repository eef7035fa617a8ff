"""Reads the YAML files that people write."""

from __future__ import annotations

from typing import Any

import yaml

from .errors import NodemendError

MAX_BYTES = 4 << 20
_MAX_DIGITS = 100


def read_yaml(path: str) -> Any:
    """The file's data; an empty file is an empty mapping."""
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise NodemendError(f"{path} is larger than 4 MiB, the limit for a config file")
        data = _load(content, path)
    except OSError as error:
        raise NodemendError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise NodemendError(f"{path}{line}: {error.problem}") from None
    # PyYAML lets Python's own errors through for a value that does not fit its type, such as the date 2024-13-01.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        reason = str(error).partition("\n")[0]
        raise NodemendError(f"{path} is not YAML in UTF-8: {reason}") from None
    return {} if data is None else data


def _load(content: bytes, path: str) -> Any:
    loader = yaml.SafeLoader(content)
    root = loader.get_single_node()
    if root is None:
        return None
    if _size(root, {}) > MAX_BYTES * 2:
        raise NodemendError(f"{path}: its aliases make it larger than 8 MiB, the limit for a config")
    return loader.construct_document(root)


def _size(node: yaml.Node, known: dict[yaml.Node, int]) -> int:
    """With every alias written out, as a merge or a message would."""
    if node not in known:
        if isinstance(node, yaml.ScalarNode):
            if node.tag.endswith((":int", ":float")) and len(node.value) > _MAX_DIGITS:
                raise yaml.MarkedYAMLError(problem="the number is too long", problem_mark=node.start_mark)
            known[node] = 1 + len(node.value)
        else:
            parts = node.value if isinstance(node, yaml.SequenceNode) else _keys_and_values(node)
            known[node] = 1 + sum(_size(part, known) for part in parts)
    return known[node]


def _keys_and_values(mapping: yaml.Node) -> list[yaml.Node]:
    """Of a key that is given twice PyYAML keeps the last, and so would drop a check in silence."""
    seen = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode) and not key.tag.endswith(":merge"):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value[:80]!r} is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
    return [part for pair in mapping.value for part in pair]
