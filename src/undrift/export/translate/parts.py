"""A translated program as header files: one for each module of its kernels."""

import re
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from undrift.export.translate.origins import Origin, module_comment
from undrift.export.translate.program import Program, part_name
from undrift.export.translate.text import comment, described, header, wrapped

_SUPPORT = Path(__file__).with_name("support.h")


def _includes(parts: Iterable[str]) -> list[str]:
    return [f'#include "undrift_{part}.h"' for part in parts]


def _definitions(program: Program, origins: Iterable[Origin]) -> list[str]:
    """Constants that one statement defines share its comment."""
    lines = []
    for _, group in groupby(sorted(origins), lambda x: (x.module, x.line)):
        first, *others = together = list(group)
        if others and first.about:
            lines.append(wrapped(comment(first.about)))
        lines += [described(program.constants[x], None if others else x.about) for x in together]
    return lines


def parts(program: Program, includes: Iterable[str]) -> dict[str, str]:
    """undrift_chain.h includes them all. `includes` are the parts that define the records."""
    functions = program.functions.values()
    modules = list(dict.fromkeys(x.module for x in functions))
    files: dict[str, str] = {}
    for module in modules:
        own = [x for x in functions if x.module == module]
        needs = {other for x in own for other in x.needs if other in modules and other != module}
        lines = _includes(["support", *sorted(map(part_name, needs))])
        constants = _definitions(program, (x for x in program.constants if x.module == module))
        lines += ["", *constants, *[""] * bool(constants), *(x.code for x in own)]
        about = f"{module_comment(module)}\n\nTranslated from {module}."
        files |= header(part_name(module), about, lines)

    text, helpers = "".join(files.values()), list[str]()
    for name, helper in reversed(program.helpers.items()):
        if re.search(rf"\b{name}\b", text + "".join(helpers)):
            helpers.insert(0, helper)
    shared = _definitions(program, (x for x in program.constants if x.module not in modules))
    support = [*(f"#include <{x}.h>" for x in ("math", "stdbool", "stdint")), ""]
    support += [*_includes(includes), "", _SUPPORT.read_text(), *helpers, "", *shared]
    return (
        files
        | header("support", "What the translated parts share.", support)
        | header("chain", "The translated parts.", _includes(sorted(map(part_name, modules))))
    )
