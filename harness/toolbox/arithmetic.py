"""Arithmetic on a model's expression: numbers only, and none so large that working it out takes time."""

from __future__ import annotations

import ast
import math
import operator
from typing import Any

from simpleeval import InvalidExpression, SimpleEval

from harness.agent.tools import tool
from harness.core.errors import ToolError

_MAX_CHARS = 500
_MAX_DIGITS = 1000
_SIGNS = str.maketrans("×÷−（）", "*/-()")


def _power(base: float, exponent: float) -> Any:
    if abs(base) > 1 and exponent * math.log10(abs(base)) > _MAX_DIGITS:
        raise OverflowError
    if isinstance(result := base**exponent, complex):
        raise ValueError("a negative number has no real fractional power")
    return result


def _round(number: float, digits: int | None = None) -> float:
    if abs(digits or 0) > _MAX_DIGITS:  # rounding an integer works out 10**-digits
        raise OverflowError
    return round(number, digits)


_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS = {"abs": abs, "min": min, "max": max, "round": _round, "sqrt": math.sqrt, "log": math.log}
_CONSTANTS = {"pi": math.pi, "e": math.e}
_SYNTAX = (ast.Constant, ast.Name, ast.Load, ast.UnaryOp, ast.BinOp, ast.Compare, ast.Call, *_OPERATORS)
_ALLOWED = f"Use numbers, + - * / // % **, comparisons, and {', '.join([*_FUNCTIONS, *_CONSTANTS])}."


class _Bounded(SimpleEval):  # type: ignore[misc]
    def _eval(self, node: ast.AST) -> Any:
        """Every value on the way is checked, so no operator is given text or a huge number."""
        value = super()._eval(node)
        if not isinstance(value, int | float):
            raise TypeError(f"{ast.unparse(node)} is no number")
        if not abs(value) < 10**_MAX_DIGITS:
            raise OverflowError
        return value


@tool(read_only=True)
def calculate(expression: str) -> str:
    """Work out an arithmetic expression.

    Args:
        expression: Numbers and operators, such as (12 + 3) * 4.
    """
    if len(expression) > _MAX_CHARS:
        raise ToolError(f"The expression is longer than {_MAX_CHARS} characters.", kind="too_large")
    try:
        tree = ast.parse(expression.translate(_SIGNS).strip(), mode="eval").body
        if not all(isinstance(node, _SYNTAX) for node in ast.walk(tree)):
            raise SyntaxError("it is not plain arithmetic")
        value = _Bounded(_OPERATORS, _FUNCTIONS, _CONSTANTS).eval(expression, tree)
    except OverflowError:
        raise ToolError(f"{expression} is too large to work out.", kind="too_large") from None
    except (InvalidExpression, SyntaxError, ArithmeticError, TypeError, ValueError, RecursionError) as error:
        problem = str(error.msg if isinstance(error, SyntaxError) else error).rstrip(".")
        raise ToolError(f"Cannot work out {expression!r}: {problem}. {_ALLOWED}", kind="bad_expression") from None
    return f"{value:.15g}" if isinstance(value, float) else str(value)
