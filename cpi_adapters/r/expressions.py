"""The arithmetic of a formula's variables, such as log(x + 1), from a fixed list of operations."""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

NAME = re.compile(r"`([^`]+)`|(?<![\w.])(?:base::)?((?:[^\W\d_]|\.(?!\d))[\w.]*)")
INTEGER_SUFFIX = re.compile(r"(?<=\d)L\b")
CONSTANTS = {"pi": np.pi}
# A number that becomes a factor is matched with the factor's labels later.
AS_FACTOR = ("factor", "as.factor", "ordered", "as.ordered")
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")},
    "I": np.positive,
}
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}


@dataclass(frozen=True)
class Expression:
    """`operation` is applied to the `operands`, which are expressions, numbers or the names of columns."""

    operation: Callable[..., Any]
    operands: tuple["Expression | float | str", ...]

    @property
    def columns(self) -> list[str]:
        nested = (each.columns if isinstance(each, Expression) else [each] for each in self.operands)
        return [name for names in nested for name in names if isinstance(name, str)]

    def evaluate(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        def value(operand: Expression | float | str) -> Any:
            if isinstance(operand, Expression):
                return operand.evaluate(columns)
            return columns[operand] if isinstance(operand, str) else operand

        with np.errstate(all="ignore"):
            return self.operation(*map(value, self.operands))


@dataclass(frozen=True)
class ByLevel:
    """An operation that gives each level's code the number for that level."""

    numbers: tuple[float, ...]

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        return np.append(self.numbers, np.nan)[np.nan_to_num(codes, nan=-1).astype(np.intp)]


def plain_column(label: str) -> str | None:
    """The column that a variable is, perhaps as a factor."""
    inner = re.fullmatch(rf"(?:{'|'.join(map(re.escape, AS_FACTOR))})\((.*)\)", label)
    found = NAME.fullmatch(inner[1] if inner else label)
    return found[1] or found[2] if found else None


def parse(label: str, meaning: Callable[[str], Expression | float | str]) -> Expression | None:
    """Return None for anything beyond the listed operations. `meaning` gives the operand that a name stands for."""
    names: list[str] = []

    def numbered(found: re.Match[str]) -> str:
        names.append(found[1] or found[2])
        return f"n{len(names) - 1}"

    def operand(node: ast.expr) -> Expression | float | str:
        match node:
            case ast.Name(id=name):
                return meaning(names[int(name[1:])])
            case ast.Constant(value=int(number) | float(number)):
                return float(number)
            case ast.BinOp(left=left, op=operator, right=right):
                return Expression(OPERATORS[type(operator)], (operand(left), operand(right)))
            case ast.UnaryOp(op=operator, operand=inner):
                return Expression(OPERATORS[type(operator)], (operand(inner),))
            case ast.Call(func=ast.Name(id=name), args=[inner], keywords=[]):
                return Expression(FUNCTIONS[names[int(name[1:])]], (operand(inner),))
        raise KeyError(node)

    # With its names replaced, R's arithmetic has Python's grammar. The tree is only read, never run.
    code = INTEGER_SUFFIX.sub("", NAME.sub(numbered, label)).replace("^", "**")
    try:
        found = operand(ast.parse(code, mode="eval").body)
    except (SyntaxError, KeyError, ValueError, IndexError):
        return None
    return found if isinstance(found, Expression) else None
