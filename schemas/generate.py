"""Write the JSON Schemas that follow from dsguard's own structs: `python schemas/generate.py`."""

import json
from pathlib import Path

import msgspec

from dsguard.model.report import ConversionResult, ReportDocument

STRUCTS = {"report.schema.json": ReportDocument, "conversion.schema.json": ConversionResult}


def schema_text(struct: type) -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(struct)}
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    for name, struct in STRUCTS.items():
        (Path(__file__).parent / name).write_bytes(schema_text(struct).encode())
