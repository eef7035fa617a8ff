"""Reads the YAML files that people write."""

from __future__ import annotations

from typing import Any

import yaml

from .errors import NodemendError

MAX_BYTES = 4 << 20


def read_yaml(path: str) -> Any:
    """The file's data; an empty file is an empty mapping."""
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise NodemendError(f"{path} is larger than 4 MiB, the limit for a config file")
        data = yaml.safe_load(content)
    except OSError as error:
        raise NodemendError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise NodemendError(f"{path}{line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise NodemendError(f"{path} is not YAML in UTF-8: {str(error).splitlines()[0]}") from None
    return {} if data is None else data
