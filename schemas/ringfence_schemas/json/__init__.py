"""JSON Schemas of the public topics. `python -m ringfence_schemas.json` writes them anew."""

from pathlib import Path

import msgspec

from ringfence_schemas.decisions import Alert, Decision
from ringfence_schemas.events import Batch

FOLDER = Path(__file__).parent
RECORDS = {"alert.v1.json": Alert, "decision.v1.json": Decision, "queries.v1.json": Batch}


def schema_of(record: type) -> bytes:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return msgspec.json.format(msgspec.json.encode(schema | msgspec.json.schema(record))) + b"\n"
