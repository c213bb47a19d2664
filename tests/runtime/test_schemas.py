from datetime import date

import pytest

from kraal import Kraal
from kraal.runtime.errors import UsageError
from kraal.runtime.schemas import schema_tool
from kraal.runtime.stubs import stubs

SCHEMA = {
    "type": "object",
    "properties": {
        "to": {"type": "array", "items": {"$ref": "#/$defs/text"}},
        "force": {"type": "boolean", "default": False},
        "day": {"type": "string", "default": None},
    },
    "required": ["to"],
    "$defs": {"text": {"type": "string"}},
}
TOOL = schema_tool("send-it", "", SCHEMA, lambda **args: args)


def test_it_gives_the_json_that_will_be_sent():
    assert TOOL.validate({"to": ("a",)}) == {"to": ["a"], "force": False}
    assert TOOL.validate({"to": [], "day": date(2030, 1, 2)})["day"] == "2030-01-02"


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ({}, "to: Field required"),
        ({"to": [1]}, "to.0: 1 is not of type 'string'"),
        ({"to": [], "force": "yes"}, "force: 'yes' is not of type 'boolean'"),
        ({"to": [], "forse": True}, "no such argument, did you mean force?"),
    ],
)
def test_a_bad_call_is_refused(args, said):
    with Kraal([TOOL]) as kraal:
        assert said in kraal.session().call("send-it", args).for_model


def test_a_schema_may_take_other_arguments():
    tool = schema_tool("t", "", SCHEMA | {"additionalProperties": True})
    assert tool.validate({"to": [], "more": 1})["more"] == 1


def test_a_reference_outside_the_schema_is_not_read(tmp_path):
    (tmp_path / "any.json").write_text("{}")
    schema = {"properties": {"a": {"$ref": (tmp_path / "any.json").as_uri()}}}
    with pytest.raises(Exception, match="Unresolvable"):
        schema_tool("t", "", schema).validate({"a": 1})


def test_a_plan_calls_it_by_a_name_that_python_allows():
    assert stubs([TOOL]).startswith("def send_it(to: list[str]")
    with pytest.raises(UsageError, match="taken"):
        Kraal([TOOL, schema_tool("send_it", "", SCHEMA)])
