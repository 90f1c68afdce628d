"""Writes `models.py` and `operations.py` from the OpenAPI document, each time that the wheel is built."""

import copy
import json
import keyword
from pathlib import Path
from typing import Any

from datamodel_code_generator import DataModelType, InputFileType, PythonVersion, generate
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).parent
PACKAGE = HERE / "src/wasmill_client"
JSON = "application/json"
PLAIN = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
HEAD = '''"""One method for each route that takes and gives JSON. Made from the OpenAPI document by generate.py."""

from __future__ import annotations

import builtins
from typing import Any, cast

from . import models
from ._transport import Transport


class Operations:
    """Each is named as in the OpenAPI document, and is sent again safely while the grid is away."""

    def __init__(self, transport: Transport) -> None:
        self._call = transport.call
'''


class Generate(BuildHookInterface[Any]):
    """Hatch finds it by its base."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        document = json.loads((HERE / "../../api/openapi.json").read_text(encoding="utf-8"))
        write_models(document)
        methods = [
            method(verb.upper(), route, operation)
            for route, operations in document["paths"].items()
            for verb, operation in operations.items()
        ]
        (PACKAGE / "operations.py").write_text(HEAD + "".join(methods), encoding="utf-8")


def write_models(document: dict[str, Any]) -> None:
    schemas = document["components"]["schemas"]
    settings = copy.deepcopy(schemas["JobRequest"]["properties"])
    del settings["module"]
    # To a type checker, a `dict[str, str]` is no `dict[str, str | float]`.
    for name, plain in schemas["Job"]["properties"].items():
        if "additionalProperties" in plain:
            settings[name] = {"description": plain["description"], "anyOf": [plain, settings[name]]}
    schemas["Settings"] = {
        "type": "object",
        "description": "The keywords of `Client.submit`: the flags of `wasmill submit`, with `_` for `-`.",
        "properties": {name.replace("-", "_"): schema for name, schema in settings.items()},
    }
    generate(
        json.dumps(document),
        input_file_type=InputFileType.OpenAPI,
        output=PACKAGE / "models.py",
        output_model_type=DataModelType.TypingTypedDict,
        target_python_version=PythonVersion.PY_310,
        custom_file_header='"""What the REST API takes and gives. Made from the OpenAPI document by generate.py."""',
        use_schema_description=True,
        use_field_description=True,
        use_closed_typed_dict=False,
        formatters=[],
    )


def method(verb: str, route: str, operation: dict[str, Any]) -> str:
    """Its source, or nothing for a route that streams or redirects."""
    status, answer = min(operation["responses"].items())
    body = operation.get("requestBody")
    if (status != "204" and JSON not in answer.get("content", {})) or (body and JSON not in body["content"]):
        return ""
    names, query = ([it for it in operation.get("parameters", []) if it["in"] == place] for place in ("path", "query"))
    arguments = ["self", *map(argument, names)]
    passed = [repr(verb), repr(route), table(names), table(query)]
    keywords = [argument(it) for it in query]
    if body:
        arguments.append(f"body: {kind(body['content'][JSON]['schema'])}")
        passed.append("body=body")
    if verb != "GET":
        keywords.append("idempotency_key: str | None = None")
        passed.append("key=idempotency_key")
    call = f"self._call({', '.join(passed)})"
    result = "None" if status == "204" else kind(answer["content"][JSON]["schema"])
    about = "\n\n".join(filter(None, [operation["summary"], operation.get("description")]))
    return f"""
    def {operation["operationId"]}({", ".join(arguments + ["*"] * bool(keywords) + keywords)}) -> {result}:
        {about!r}
        {call if status == "204" else f"return cast({result!r}, {call})"}
"""


def argument(parameter: dict[str, Any]) -> str:
    return f"{variable(parameter)}: {kind(parameter['schema'])}{'' if parameter['required'] else ' | None = None'}"


def table(parameters: list[dict[str, Any]]) -> str:
    return "{" + ", ".join(f"{it['name']!r}: {variable(it)}" for it in parameters) + "}"


def variable(parameter: dict[str, Any]) -> str:
    name: str = parameter["name"].replace("-", "_")
    return name + "_" * keyword.iskeyword(name)


def kind(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        return "models." + str(schema["$ref"]).rpartition("/")[2].replace("_", "")
    if schema["type"] == "array":
        # `list` is one of the methods.
        return f"builtins.list[{kind(schema['items'])}]"
    if schema["type"] == "object":
        return f"dict[str, {kind(schema['additionalProperties']) if 'additionalProperties' in schema else 'Any'}]"
    return PLAIN[schema["type"]]
