"""What Python's source says of a constant or a field, so that the C can say it too."""

import ast
import inspect
import io
import sys
import tokenize
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from undrift.core.records import Record


class Origin(NamedTuple):
    module: str
    line: int
    column: int
    name: str
    about: str


@cache
def _source(module: str) -> tuple[ast.Module, dict[int, tokenize.TokenInfo]]:
    """With its comments, by line."""
    text = inspect.getsource(sys.modules[module])
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    return ast.parse(text), {x.start[0]: x for x in tokens if x.type == tokenize.COMMENT}


def _described(module: str, body: list[ast.stmt]) -> dict[str, Origin]:
    """Each name that these statements assign, with the comments above and beside it, and the
    docstring below."""
    comments, found = _source(module)[1], {}
    for node, following in pairwise([*body, ast.Pass()]):
        if not isinstance(node, ast.Assign | ast.AnnAssign):
            continue
        first = node.lineno
        while first - 1 in comments and comments[first - 1].line.lstrip().startswith("#"):
            first -= 1
        lines = range(first, (node.end_lineno or 0) + 1)
        words = [comments[n].string[1:].strip() for n in lines if n in comments]
        match following:
            case ast.Expr(value=ast.Constant(value=str(docstring))):
                words.append(docstring)
        match node.value:
            case ast.Call(func=ast.Attribute(attr="radians"), args=[ast.Constant(value=degrees)]):
                words.insert(0, f"{degrees!r}° in radians")
        about = "".join(x + (" " if x.endswith(".") else "; ") for x in words).rstrip("; ")
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            for x in ast.walk(target):
                if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store):
                    found[x.id] = Origin(module, node.lineno, x.col_offset, x.id, about)
    return found


@cache
def constant_origin(module: str, name: str) -> Origin:
    """Follows imports to the module that defines it."""
    if module not in ("math", "numpy"):
        body = _source(module)[0].body
        if origin := _described(module, body).get(name):
            return origin
        for node in body:
            if isinstance(node, ast.ImportFrom) and node.module:
                for alias in node.names:
                    if (alias.asname or alias.name) == name:
                        return constant_origin(node.module, alias.name)
    return Origin(module, 0, 0, name, "")


@cache
def _fields(module: str, record: str) -> dict[str, Origin]:
    classes = (x for x in _source(module)[0].body if isinstance(x, ast.ClassDef))
    return _described(module, next(x.body for x in classes if x.name == record))


def field_comment(kind: type[Record], name: str) -> str:
    return _fields(kind.__module__, kind.__name__)[name].about


def module_comment(module: str) -> str:
    return ast.get_docstring(_source(module)[0]) or ""
