import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import ToolError
from harness.toolbox import calculate


@pytest.mark.parametrize(
    ("expression", "answer"),
    [
        ("2 * 350", "700"),
        (" 800 − 2 × （300 + 50）\n", "100"),
        ("2 * 350 <= 800", "True"),
        ("0.1 + 0.2", "0.3"),
        ("7 // 2 + 7 % 2 + 7 / 2", "7.5"),
        ("2 ** 100", "1267650600228229401496703205376"),
        ("round(sqrt(2) * pi, 2)", "4.44"),
        ("max(1, -abs(-3))", "1"),
        ("1 ** 9 ** 99", "1"),
    ],
)
def test_it_works_out_arithmetic(expression, answer):
    assert calculate(expression) == answer


def kind_of_error(expression):
    with pytest.raises(ToolError) as raised:
        calculate(expression)
    return raised.value.kind


@pytest.mark.parametrize(
    "expression",
    ["9**9**9", "3999999**3999999", "(-9)**9**9", "(9**999)**999", "9**999*9**999", "1e308*10", "round(1, -9**99)"],
)
def test_huge_numbers_are_refused_before_they_are_worked_out(expression):
    assert kind_of_error(expression) == "too_large"


def test_a_long_expression_is_refused():
    assert kind_of_error("1+" * 500 + "1") == "too_large"


@pytest.mark.parametrize(
    "expression",
    [
        *["", "2 +", "x", "1/0", "sqrt(-1)", "(-8)**0.5", "2^3", "1,000 + 1", "x = 1", "1; 2", "\0", "\ud800"],
        *["'a' * 9**9", "'%999999999d' % 1", "[0] * 9**9", "1 << 9**9", "(1).real", "open('x')", "abs", "1j"],
    ],
)
def test_anything_but_arithmetic_is_refused(expression):
    assert kind_of_error(expression) == "bad_expression"


@given(
    st.lists(
        st.sampled_from(
            [
                *[
                    "9",
                    "99",
                    "1e300",
                    "0",
                    ".5",
                    "**",
                    "*",
                    "-",
                    "/",
                    "%",
                    "(",
                    ")",
                    ",",
                    "round(",
                    "log(",
                    "max(",
                    "e",
                    "<",
                ]
            ]
        )
    ).map("".join)
)
def test_any_expression_gives_a_short_answer_or_a_tool_error(expression):
    try:
        told = calculate(expression)
    except ToolError as error:
        told = str(error)
    assert 0 < len(told) < 1500
