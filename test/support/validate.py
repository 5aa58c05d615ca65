"""usage: validate.py DIRECTORY

Checks every result in the directory's files against the published schema, and reports in TAP. Here no field
may be missing from the schema either.
"""
import json
import pathlib
import sys

import jsonschema

schema = json.loads((pathlib.Path(__file__).parents[2] / "examples/agent/result.schema.json").read_text())
for closed in (schema, *schema["$defs"].values()):
    closed["additionalProperties"] = False
validator = jsonschema.Draft202012Validator(schema)
validator.check_schema(schema)
results = {line for file in pathlib.Path(sys.argv[1]).iterdir() for line in file.read_bytes().splitlines() if line.startswith(b'{"schema":1,"id":') and b'"exit_code":' in line}
faults = {f"{list(fault.path)}: {fault.message[:200]}" for line in results for fault in validator.iter_errors(json.loads(line))}
if results:
    print(f"{'not ' if faults else ''}ok - {len(results)} results match the schema", *(f"# {fault}" for fault in faults), sep="\n")
