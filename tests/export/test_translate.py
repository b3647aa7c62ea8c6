"""Kernels as C, against the same functions in Python."""

import math
from typing import Annotated

import numpy as np
import pytest

from undrift.core import algebra
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel
from undrift.core.records import Length, Long, Record
from undrift.export.translate.c_types import Constants, Unsupported
from undrift.export.translate.functions import translate
from undrift.export.translate.parts import parts
from undrift.export.translate.program import Program
from undrift.export.translate.text import header

import firmware

STEP = 5_000_000_000  # ns between calls


class Settings(Record):
    on: bool
    count: int
    gains: Annotated[Floats, Length("count", 9)]


class Memory(Record):
    t_ns: Long
    """Since the start."""
    n: int
    P: Annotated[Floats, 2, 3]
    idle: Annotated[Floats, 99]


@kernel
def halves(x: float) -> tuple[int, float]:
    return math.floor(x), x - math.floor(x)


@kernel
def medley(s: Memory, p: Settings, x: float) -> float:
    whole, part = halves(x)
    # Python rounds down, where C rounds toward zero.
    total = whole // 2 + whole % 3 + whole / 4 - (part - x) / (2 * x) + x**2
    s.n = 2
    for i in range(s.n):
        s.n += 1
        for j in range(2, -1, -1):
            s.P[i, j] = p.gains[j] * (i - -x)
    s.P[0, 0], s.P[1, 1] = s.P[1, 1], s.P[0, 0]
    q = algebra.exp(algebra.vector(s.P[0], 0))
    double = algebra.rotate(algebra.product(q, q), (1, 0, 0.5))
    s.t_ns += STEP
    if p.on:
        s.idle[0] = 1.0
    elif not 0 < x <= 2 and (whole & 1 == 0 or part > 0.5):
        return max(total, double[1], -3) + math.exp(x)
    total += math.exp(2 * x) / 100 + math.exp(-x) + math.sqrt(s.t_ns * 1e-9)
    return total + double[0] + s.n + (s.t_ns >> 32 if x > 0 else abs(whole))


def program():
    settings = Settings()
    settings.count, settings.gains = 3, [0.5, -1, 2]
    return Program(settings)


def function(made, source):
    return translate(made, source, [made.struct(Memory), Constants(()), "float"])


@pytest.mark.skipif(bool(firmware.missing("gcc")), reason="gcc is not installed")
def test_c_computes_what_python_does(tmp_path):
    made, inputs = program(), [-3.25, -0.25, 0.01, 1.5, 2.75, 3.25]
    name = function(made, medley).name
    calls = "".join(
        f'{{ undrift_memory s = {{0}}; printf("%.9g ", (double){name}(&s, {x}f)); }}'
        for x in inputs
    )
    types = ["#include <stdint.h>", *made.typedefs(made.struct(Memory)), *made.numbers.values()]
    files = parts(made, ["types"]) | header("types", "", types)
    files["a.c"] = f'#include <stdio.h>\n#include "undrift_chain.h"\nint main(void) {{ {calls} }}\n'
    for file, text in files.items():
        (tmp_path / file).write_text(text)
    text = "".join(files.values())
    firmware.call(tmp_path, "gcc", *firmware.STRICT, "a.c", "-lm")
    found = [float(x) for x in firmware.call(tmp_path, "./a.out").split()]
    expected = [medley.py_func(Memory(), made.parameters, x) for x in inputs]
    assert found == pytest.approx(expected, abs=2e-5)
    assert "/* Python rounds down, where C rounds toward zero. */" in text
    assert "idle" not in text
    assert "#define TEST_TRANSLATE_STEP 5000000000 /* ns between calls */" in text
    assert "t_ns; /* Since the start. */" in text


@kernel
def allocates(s, p, x):
    return np.zeros(3)[0]


@kernel
def widens(s, p, x):
    total = 0
    total += x


@kernel
def counts_back(s, p, x):
    return s.P[0, -1]


@kernel
def fills(s, p, x):
    s.P[0] = x


@kernel
def keeps_a_counter(s, p, x):
    for j in range(3):
        x += j
    return j


@kernel
def changes_a_parameter(s, p, x):
    p.gains[0] = x


@pytest.mark.parametrize(
    "source", [allocates, widens, counts_back, fills, keeps_a_counter, changes_a_parameter]
)
def test_what_c_would_do_differently_is_refused(source):
    with pytest.raises(Unsupported, match=r"test_translate\.py, line \d+"):
        function(program(), source)
