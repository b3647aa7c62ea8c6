"""A kernel as a C function, with its names and comments."""

import ast
import inspect
import io
import re
import textwrap
import tokenize
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from undrift.export.translate.c_types import (
    INTEGERS,
    SCALARS,
    Array,
    Constants,
    Struct,
    Tuple,
    Type,
    Unsupported,
    Value,
    annotated,
    for_local,
    literal,
    widest,
)
from undrift.export.translate.expressions import Expressions
from undrift.export.translate.program import Program, part_name
from undrift.export.translate.text import comment, wrapped

_KEYWORDS = (
    "auto case char const default do double enum extern float goto inline int long register "
    "restrict short signed sizeof static struct switch typedef union unsigned void volatile"
)
_INLINED = 5  # lines, at most, of a function that passes tuples
_UNROLLED = 4  # items, at most, of a tuple that a loop would force out of its registers


def translate(program: Program, kernel: Any, types: Sequence[Type]) -> "Function":
    """Once for each set of argument types. `program.functions` lists callees before callers."""
    kernel = program.stand_ins.get(kernel, kernel)
    if (key := (kernel, *types)) not in program.functions:
        wish = f"{part_name(kernel.__module__)}_{kernel.__name__}"
        name = program.name(key, wish, _difference(program, kernel, types))
        program.functions[key] = Function(program, kernel.py_func, name, types)
    found: Function = program.functions[key]
    return found


def _difference(program: Program, kernel: Any, types: Sequence[Type]) -> str:
    """A word for how these types differ from those of the kernel's first translation."""
    first = next((key[1:] for key in program.functions if key[0] is kernel), types)
    for old, new in zip(first, types, strict=True):
        if old != new:
            if isinstance(new, Struct | Constants):
                return next((x for x in new.path if x not in old.path), "own")  # type: ignore[union-attr]
            return program.type_name(new.element if isinstance(new, Array) else new)
    return "other"


def _c_name(name: str) -> str:
    return name + "_" * (name in _KEYWORDS.split())


def _mentions(node: ast.AST) -> set[str]:
    names = {x.id for x in ast.walk(node) if isinstance(x, ast.Name)}
    return names | {x.attr for x in ast.walk(node) if isinstance(x, ast.Attribute)}


class Function(Expressions):
    def __init__(self, program: Program, source: Any, name: str, types: Sequence[Type]) -> None:
        super().__init__(program, source.__globals__)
        lines, self._first_line = inspect.getsourcelines(source)
        text, self._file = textwrap.dedent("".join(lines)), source.__code__.co_filename
        tokens = tokenize.generate_tokens(io.StringIO(text).readline)
        self._comments = {x.start[0]: x.string[1:] for x in tokens if x.type == tokenize.COMMENT}
        tree = ast.parse(text).body[0]
        assert isinstance(tree, ast.FunctionDef)

        self.name, self.returns = name, annotated(source.__annotations__.get("return"))
        self.arguments = [x.arg for x in tree.args.args]
        self.written: set[str] = set()
        """The arrays among the arguments that it changes."""
        self._lines: list[str] = []
        self._hoisted: list[str] = []
        self._depth = 1
        self._temporaries: set[str] = set()
        self._identifiers = _mentions(tree) | {*self.arguments}
        for argument, kind in zip(self.arguments, types, strict=True):
            root = argument * isinstance(kind, Array)
            self.variables[argument] = Value(_c_name(argument), kind, root=root)
        about = ast.get_docstring(tree)
        self._block(tree.body[bool(about) :])

        declarations = []
        for argument, kind in zip(self.arguments, types, strict=True):
            if isinstance(kind, Array) and len(kind.shape) == 1:
                kind = replace(kind, const=argument not in self.written)
            if program.is_passed(kind):
                declarations.append(program.declare(kind, _c_name(argument)))
        by_value = any(isinstance(x, Tuple) for x in (self.returns, *types))
        storage = "UNDRIFT_INLINE" if by_value and len(self._lines) <= _INLINED else "static"
        returns = program.type_name(self.returns)
        head = f"{storage} {returns} {name}({', '.join(declarations) or 'void'})"
        # A branch that was left out may have been a variable's only reader.
        unread = [
            f"    (void){x.code};"
            for x in self.variables.values()
            if program.is_passed(x.type) and self._is_unread(x.code)
        ]
        end = len(self._lines) - (self._lines or [""])[-1].startswith("    return")
        body = "\n".join([*self._hoisted, *self._lines[:end], *unread, *self._lines[end:]])
        self.code = "\n".join(
            [*([wrapped(comment(about))] if about else []), wrapped(head), "{", body, "}\n"]
        )

    def call_kernel(self, kernel: Any, arguments: list[Value]) -> Value:
        source = self.program.stand_ins.get(kernel, kernel).py_func
        if len(names := inspect.signature(source).parameters) != len(arguments):
            raise Unsupported(f"`{source.__name__}` needs every argument, by position")
        types = [
            annotated(source.__annotations__.get(name)) or for_local(x.type)
            for name, x in zip(names, arguments, strict=True)
        ]
        arguments = list(map(self.converted, arguments, types))
        # Whether a row is const is for the callee to say.
        types = [
            replace(x, const=False) if isinstance(x, Array) and len(x.shape) == 1 else x
            for x in types
        ]
        callee = translate(self.program, kernel, types)
        self.needs.add(callee.module)
        for name, x in zip(callee.arguments, arguments, strict=True):
            if name in callee.written:
                self.written.add(x.root)
        inside = ", ".join(x.code for x in arguments if self.program.is_passed(x.type))
        return Value(f"{callee.name}({inside})", callee.returns)

    def _is_unread(self, name: str) -> bool:
        code = re.sub(r"(?s)/\*.*?\*/", "", "\n".join(self._lines))
        return not re.search(rf"(?<![\w.])(?<!->){name}\b(?! [-+*/|&]?= )", code)

    def _emit(self, line: str) -> None:
        self._lines.append(wrapped(line, self._depth))

    def _block(self, statements: list[ast.stmt]) -> bool:
        """Returns whether it has jumped away, so that what follows cannot be reached."""
        for node in statements:
            before = [self._comments.pop(n) for n in list(self._comments) if n <= node.lineno]
            if before:
                self._emit(comment(" ".join(before)))
            try:
                if self._statement(node):
                    return True
            except Unsupported as error:
                place = f"{self._file}, line {self._first_line + node.lineno - 1}"
                raise Unsupported(f"{error}\n  at {place}") from None
            # What is left of its comments was in a branch that was left out.
            end = node.end_lineno or 0
            self._comments = {n: x for n, x in self._comments.items() if n > end}
        return False

    def _nested(self, head: str, statements: list[ast.stmt]) -> None:
        self._emit(head + " {")
        self._depth += 1
        self._block(statements)
        self._depth -= 1
        self._emit("}")

    def _statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Assign(targets=[first, *others], value=value):
                found = self.value(value)
                self._unpack(first, found, value)
                for target in others:
                    self._assign(target, self.value(first) if found.known is None else found)
            case ast.AnnAssign(target=target, annotation=annotation, value=ast.expr() as value):
                kind = annotated(self.value(annotation).known)
                found = self.value(value)
                self._assign(target, self.converted(found, kind or found.type), kind)
            case ast.AugAssign(target=target, op=operator, value=value):
                old, change = self.value(target), self.value(value)
                change = self.converted(change, "float") if old.type == "float" else change
                self._assign(target, self.binary(old, operator, change), change=change)
            case ast.If():
                return self._branches(node)
            case ast.For(
                target=ast.Name(id=name),
                iter=ast.Call(func=ast.Name(id="range"), args=limits),
                orelse=[],
            ):
                self._loop(name, limits, node.body)
            case ast.While(test=test, orelse=[]):
                self._nested(f"while ({self.condition(test).code})", node.body)
            case ast.Expr(value=ast.Call() as call):
                self._emit(f"{self.value(call).code};")
            case ast.Return(value=ast.expr() as value):
                found = self.value(value)
                if self.returns is None or {self.returns, found.type} <= {*INTEGERS[1:]}:
                    kind = for_local(found.type)
                    self.returns = widest(kind, self.returns) if self.returns else kind
                self._emit(f"return {self.converted(found, self.returns).code};")
            case ast.Return() | ast.Break() | ast.Continue():
                self._emit(f"{type(node).__name__.lower()};")
            case ast.Pass():
                pass
            case _:
                raise Unsupported(f"`{ast.unparse(node).splitlines()[0]}` is outside the subset")
        return isinstance(node, ast.Return | ast.Break | ast.Continue)

    def _branches(self, node: ast.If) -> bool:
        head, otherwise = "if", [node]
        while len(otherwise) == 1 and isinstance(branch := otherwise[0], ast.If):
            test, otherwise = self.condition(branch.test), branch.orelse  # type: ignore[assignment]
            if test.known is None:
                if head != "if":
                    self._lines.pop()
                self._nested(f"{head} ({test.code})", branch.body)
                head = "} else if"
            elif test.known:
                otherwise = branch.body  # type: ignore[assignment]
        if head == "if":
            return self._block([*otherwise])
        if otherwise:
            self._lines.pop()
            self._nested("} else", [*otherwise])
        return False

    def _loop(self, name: str, limits: list[ast.expr], body: list[ast.stmt]) -> None:
        values = [self.converted(self.value(x), "int32_t") for x in limits]
        start, stop, step = (*[literal(0)] * (len(values) == 1), *values, literal(1))[:3]
        if not step.known or name in self.variables:
            raise Unsupported("a loop needs a constant step, and a counter of its own")
        if start.known is not None and start.known == stop.known:
            return
        if ast.unparse(limits[0]).startswith("len(") and 0 < (stop.known or 0) <= _UNROLLED:
            for n in range(stop.known):
                self.variables[name] = literal(n)
                self._block(body)
            del self.variables[name]
            return
        counter, end = _c_name(name), stop.code
        first = f"int {counter} = {start.code}"
        stored = {
            x.id
            for node in body
            for x in ast.walk(node)
            if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)
        }
        if stop.known is None and (not end.isidentifier() or end in stored):
            first, end = f"{first}, {name}_end = {end}", f"{name}_end"  # as range fixes it
        advance = f"{counter}++" if step.known == 1 else f"{counter} += {step.code}"
        self.variables[name] = Value(counter, "int")
        self._nested(f"for ({first}; {counter} {'<>'[step.known < 0]} {end}; {advance})", body)
        del self.variables[name]

    def _unpack(self, target: ast.expr, found: Value, source: ast.expr) -> None:
        if not isinstance(target, ast.Tuple):
            return self._assign(target, found)
        items = list(found.items)
        if items:
            # A value that may read an earlier target is taken before any is assigned.
            earlier: set[str] = set()
            values = source.elts if isinstance(source, ast.Tuple) else [source] * len(items)
            for n, (place, value) in enumerate(zip(target.elts, values, strict=False)):
                calls = any(isinstance(x, ast.Call) for x in ast.walk(value))
                if earlier & _mentions(value) or (earlier and calls):
                    held = map(self._temporary, items[: n + 1], target.elts)
                    items = [*held, *items[n + 1 :]]
                earlier |= _mentions(place)
        elif isinstance(found.type, Tuple):
            found = found if isinstance(source, ast.Name) else self._temporary(found, target)
            items = [self.item(found, literal(n)) for n in range(len(found.type.items))]  # type: ignore[union-attr]
        if len(items) != len(target.elts):
            raise Unsupported(f"`{ast.unparse(source)}` is not a tuple of that length")
        for place, item in zip(target.elts, items, strict=True):
            if not (isinstance(place, ast.Name) and place.id == "_"):
                self._unpack(place, item, source)

    def _temporary(self, x: Value, target: ast.expr) -> Value:
        """Named for what it is about to be assigned to."""
        if x.known is not None or x.code in self._temporaries:
            return x
        words = re.findall(r"\b(?!\w+\.)[A-Za-z]\w*", ast.unparse(target))
        name, kind = (
            "_".join(words if isinstance(target, ast.Tuple) else ["new", *words]),
            for_local(x.type),
        )
        while name in self._temporaries or name in self._identifiers:
            name = f"next_{name}"
        self._temporaries.add(name)
        self._emit(f"{self.program.declare(kind, name)} = {x.code};")
        return Value(name, kind, root=x.root)

    def _is_constant(self, target: ast.expr) -> bool:
        while isinstance(target, ast.Subscript | ast.Attribute):
            kind = self.value(target := target.value).type
            if isinstance(kind, Constants) or (isinstance(kind, Array) and kind.const):
                return True
        return False

    def _assign(
        self, target: ast.expr, x: Value, kind: Type = None, change: Value | None = None
    ) -> None:
        """`change` is the right side of an augmented assignment, of which x is the result."""
        if isinstance(target, ast.Name) and target.id not in self.variables:
            kind, name = kind or for_local(x.type), _c_name(target.id)
            if kind is None:
                raise Unsupported(f"`{target.id}` is given nothing that C can hold")
            self.variables[target.id] = Value(name, kind, root=x.root)
            if not self.program.is_passed(kind):
                return
            self.written.add(x.root if isinstance(kind, Array) else "")
            if self._depth == 1:
                return self._emit(f"{self.program.declare(kind, name)} = {x.code};")
            self._hoisted.append(f"    {self.program.declare(kind, name)};")
        if isinstance(target, ast.Name):
            place = self.variables[target.id]
            if place.type == "int" or isinstance(place.type, Constants):
                raise Unsupported(f"`{target.id}` cannot be assigned")
        else:
            place = self.value(target)
            if (
                place.type not in SCALARS
                or self._is_constant(target)
                or re.search(r"\.at[\[\d]", place.code)
            ):
                raise Unsupported("assign the state one number at a time, or use `algebra.store`")
            self.written.add(place.root)
            if {place.type, x.type} <= {*INTEGERS[1:]} and widest(place.type, x.type) != place.type:
                x = Value(f"({place.type})({x.code})", place.type)  # narrow storage is deliberate
        code = self.converted(x, place.type).code
        if change and code == x.code and x.operator not in ("", "unary"):
            return self._emit(f"{place.code} {x.operator}= {change.code};")
        self._emit(f"{place.code} = {code};")
