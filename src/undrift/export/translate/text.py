"""The look of the C: comments, line breaks, initialisers and header files."""

import re
import textwrap
from collections.abc import Iterable

import numpy as np

from undrift.core.records import Record
from undrift.export.translate.c_types import literal

_SPELLINGS = {"°C": "deg C", "°": " deg", "²": "^2", "³": "^3", "ᵀ": "^T", "√": "sqrt ", "µ": "u"}
_SPELLINGS |= {"π": "pi", "θ": "theta", "δ": "d", "±": "+/-"}
_GLUE = "\N{NO-BREAK SPACE}"


def wrapped(line: str, depth: int = 0) -> str:
    margin = "    " * depth
    return textwrap.fill(
        line,
        100,
        initial_indent=margin,
        subsequent_indent=margin + (" * " if line.startswith("/*") else "    "),
        break_on_hyphens=False,
        break_long_words=False,
    ).replace(_GLUE, " ")


def _plain(text: str) -> str:
    """Some embedded compilers read only ASCII."""
    for sign, spelling in {**_SPELLINGS, "*/": "* /", "/*": "/ *"}.items():
        text = text.replace(sign, spelling)
    return text.encode("ascii", "replace").decode()


def comment(text: str) -> str:
    return f"/* {' '.join(_plain(text).split())}{_GLUE}*/"


def described(code: str, about: str | None, depth: int = 0) -> str:
    """With a comment beside it if that fits, and otherwise above."""
    code = "    " * depth + code if code.startswith("#") or "\n" in code else wrapped(code, depth)
    if not about:
        return code
    beside = f"{code} {comment(about)}"
    return (
        beside.replace(_GLUE, " ")
        if len(beside) <= 100
        else f"{wrapped(comment(about), depth)}\n{code}"
    )


def braces(array: np.ndarray) -> str:
    if not array.ndim:
        return literal(array[()]).code
    return "{" + ", ".join(braces(np.asarray(x)) for x in array) + "}" if array.size else "{0}"


def snake_case(kind: type[Record]) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", kind.__name__).lower()


def typedef(name: str, members: Iterable[str], about: str | None = None) -> str:
    lines = [wrapped(comment(about))] if about else []
    return "\n".join([*lines, "typedef struct {", *members, f"}} {name};\n"])


def header(name: str, about: str, lines: Iterable[str]) -> dict[str, str]:
    mark, text = f"UNDRIFT_{name.upper()}_H", _plain(about).replace("\n", "\n * ")
    text = f"/* {text} */".replace(" \n", "\n")
    body = "\n".join(lines).strip()
    return {f"undrift_{name}.h": f"{text}\n#ifndef {mark}\n#define {mark}\n\n{body}\n\n#endif\n"}
