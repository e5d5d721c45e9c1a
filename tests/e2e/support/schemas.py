"""Holds JSON to the schemas in schema/, and also insists that they list every field."""

import functools
import json
import sys

from support.harness import SOURCE

# Debian's jsonschema is pure Python, so it also serves an interpreter that has none of its own.
sys.path.append("/usr/lib/python3/dist-packages")
from jsonschema import Draft202012Validator

FILES = sorted((SOURCE / "schema").glob("*.json"))


def closed(path):
    """The schema in `path`, as one of the definitions in a single document."""

    def rewrite(node):
        node.pop("$schema", None)
        if "$ref" in node:
            file, _, pointer = node["$ref"].partition("#")
            node["$ref"] = f"#/$defs/{file or path.name}{pointer}"
        if "properties" in node:
            node.setdefault("additionalProperties", False)
        return node

    return json.loads(path.read_text(), object_hook=rewrite)


@functools.cache
def validator(name):
    definitions = {path.name: closed(path) for path in FILES}
    return Draft202012Validator({"$defs": definitions, "$ref": f"#/$defs/{name}.json"})


def check(name, document):
    validator(name).validate(document)
