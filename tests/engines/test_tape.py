"""The compiled interpreter and its elementary functions against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from jointinla.algebra.simd import lanes, tape
from jointinla.algebra.symbols import symbol, variable

VARIABLES = [variable(name) for name in "abc"]
POINTS = np.random.default_rng(0).uniform(-1, 1, (3, 2 * lanes.WIDTH + 3))

# Each is smooth or has a small slope, so that a long chain of them keeps its digits.
STEPS = {
    "add": lambda a, b, c: a + b,
    "subtract": lambda a, b, c: a - b,
    "multiply": lambda a, b, c: a * b / 2,
    "add product": lambda a, b, c: (a + b * c) / 2,
    "add to product": lambda a, b, c: (a * b + c) / 2,
    "take product": lambda a, b, c: (a - b * c) / 2,
    "take from product": lambda a, b, c: (a * b - c) / 2,
    "two products": lambda a, b, c: (a * b + b * c) / 2,
    "divide": lambda a, b, c: a / (1 + b * b),
    "choose": lambda a, b, c: np.where(a > 0.123, b, c),
    "exp": lambda a, b, c: np.exp(-a * a),
    "log": lambda a, b, c: np.log(1 + a * a),
    "sqrt": lambda a, b, c: np.sqrt(1 + a * a),
}
earlier = st.integers(0, 40)


def compiled(function, x):
    return tape.Function(VARIABLES[:1], [function(VARIABLES[0])])(np.array([x], float))[0]


@settings(max_examples=300)
@given(
    st.lists(st.tuples(st.sampled_from(list(STEPS)), earlier, earlier, earlier), min_size=1, max_size=15),
    st.lists(earlier, max_size=4),
)
def test_any_expression_equals_numpy(steps, results):
    """Steps share their operands, so registers are freed at all times, and a product may have one use or several."""

    def work_out(values):
        for name, *operands in steps:
            values = [STEPS[name](*(values[j % len(values)] for j in operands)), *values]
        return [values[j % len(values)] for j in (0, *results)]

    found = tape.Function(VARIABLES, work_out([*VARIABLES, symbol(0.7)]))(POINTS)
    expected = work_out([*POINTS, np.full(POINTS.shape[1], 0.7)])
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-10)


def test_a_product_is_fused_only_if_nothing_else_needs_it():
    a, b, c = VARIABLES
    held = {own.serial: j for j, own in enumerate(VARIABLES)}
    alone, shared = (tape.write(dict(enumerate(own)), {}, held, {}, 3) for own in ([a * b + c], [a * b + c, a * b]))
    assert (len(alone), len(shared)) == (2, 4)  # with a line to store each result


def test_a_long_chain_reuses_its_registers():
    chain = VARIABLES[0]
    for _ in range(50):
        chain = np.sqrt(chain)
    program = tape.write({0: chain}, {}, {VARIABLES[0].serial: 0}, {}, 1)
    assert tape.registers_for(tape.encode(program), 1) == 1 + tape.ITEMS


@pytest.mark.parametrize(
    ("function", "x", "rtol", "atol"),
    [
        (np.exp, np.linspace(-700, 700, 20001), 1e-13, 0),
        (np.exp, np.linspace(-2, 2, 2001), 2e-14, 0),
        (np.log, np.geomspace(1e-300, 1e300, 20001), 1e-15, 2e-14),
        (np.log, np.linspace(0.25, 4, 2001), 0, 2e-14),
        (special.gammaln, np.geomspace(1e-8, 1e8, 2001), 1e-12, 1e-9),
        (special.log_ndtr, np.linspace(-40, 10, 2001), 1e-10, 1e-10),
        (np.arctan, np.sinh(np.linspace(-20, 20, 2001)), 1e-12, 0),
    ],
)
def test_functions_keep_their_digits(function, x, rtol, atol):
    np.testing.assert_allclose(compiled(function, x), function(x), rtol=rtol, atol=atol)


def test_exp_levels_off_and_passes_nan_on():
    found = compiled(np.exp, [-np.inf, -1e4, 1e4, np.inf, np.nan])
    np.testing.assert_allclose(found, np.exp([-700, -700, 700, 700, np.nan]))


def test_log_is_nan_unless_its_argument_is_positive():
    assert np.isnan(compiled(np.log, [0, -1, -np.inf, np.nan])).all()
