"""JSON for the server's busiest paths: its answers, and the records of jobs."""

import orjson

from ...plugins.module_utils.records import to_json


def encode(value: object) -> bytes:
    """orjson is several times as fast as the standard library, but refuses paths and arguments that are not UTF-8."""
    try:
        return orjson.dumps(value, default=vars, option=orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError:
        return to_json(value).encode()
