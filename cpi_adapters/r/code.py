"""R's stored calls as text."""

import json
import re

from cpi_adapters.r.number_text import number_text
from cpi_adapters.r.values import Kind, RValue

TIGHT_OPERATORS = ("::", ":::", "$", "@", ":", "^", "/")
SPACED_OPERATORS = ("+", "-", "*", "~", "==", "!=", "<", ">", "<=", ">=", "&", "|")
# do.call() leaves whole functions and tables in a call.
TOO_LONG = "..."


def as_text(code: RValue) -> str:
    if code.kind is Kind.CALL:
        return _call_as_text(code)
    if name := code.symbol:
        return name if re.fullmatch(r"[\w.]+", name) else f"`{name}`"
    if code.kind is Kind.LOGICAL:
        values = ["TRUE" if each == 1 else "FALSE" if each == 0 else "NA" for each in code.numbers().ravel()]
    else:
        values = [json.dumps(each, ensure_ascii=False) for each in code.texts()]
        write = "{:.0f}L".format if code.kind is Kind.INTEGER else number_text
        values += [write(each) for each in code.numbers().ravel()[:11]]
    if len(values) == 1:
        return values[0]
    if 1 < len(values) <= 10:
        return f"c({', '.join(values)})"
    return {Kind.NULL: "NULL", Kind.MISSING_ARGUMENT: ""}.get(code.kind, TOO_LONG)


def arguments_as_text(call: RValue, but: str | None = None) -> list[str]:
    named = [(name, as_text(part)) for name, part in list(call.parts())[1:] if not name or name != but]
    return [f"{name} = {text}" if name else text for name, text in named]


def _call_as_text(call: RValue) -> str:
    function, arguments = call.members()[0], arguments_as_text(call)
    name = function.symbol or ""
    if name == "(":
        return f"({arguments[0]})"
    if name in ("[", "[["):
        return f"{arguments[0]}{name}{', '.join(arguments[1:])}{']' * len(name)}"
    if name in TIGHT_OPERATORS:
        return name.join(arguments)
    if name in (*SPACED_OPERATORS, "!") or name.startswith("%"):
        return name + arguments[0] if len(arguments) == 1 else f" {name} ".join(arguments)
    return f"{as_text(function)}({', '.join(arguments)})"
