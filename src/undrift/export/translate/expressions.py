"""A kernel's expressions in C."""

import ast
import builtins
import math
from functools import reduce
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np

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
    for_local,
    literal,
    widest,
)
from undrift.export.translate.origins import Origin, constant_origin
from undrift.export.translate.program import Program, member

_LIBM = "sqrt sin cos tan asin acos atan atan2 exp log tanh hypot copysign fabs"
LIBM = {getattr(math, name): f"{name}f" for name in _LIBM.split()}
LIBM |= {math.sqrt: "square_root", math.exp: "exponential", math.atan2: "arc_tangent"}
"""The last three are in support.h."""
_CASTS = {float: "float", bool: "bool", np.int32: "int32_t", np.int64: "int64_t"}
BUILT_IN = (*_CASTS, int, abs, min, max, len, math.floor, math.isfinite, math.isnan)

_SYMBOLS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.LShift: "<<", ast.RShift: ">>"},
    **{ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.And: "&&", ast.Or: "||"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
}
_PRODUCTS, _SUMS, _COMPARISONS = ("*", "/"), ("+", "-"), ("<", "<=", ">", ">=", "==", "!=")


def _operand(x: Value, of: str, left: bool = True) -> str:
    """In parentheses, unless any reader of C knows that it needs none."""
    bare: tuple[str, ...] = ("", "unary") if of != "unary" else ("",)
    if of in _PRODUCTS:
        bare += _PRODUCTS * left
    elif of in _SUMS:
        bare += _PRODUCTS + _SUMS * left
    elif of in _COMPARISONS:
        bare += _PRODUCTS + _SUMS
    elif of in ("&&", "||", "?"):
        bare += (*_PRODUCTS, *_SUMS, *_COMPARISONS, *[of] * (of != "?"))
    return x.code if x.operator in bare else f"({x.code})"


def _joined(a: Value, symbol: str, b: Value, kind: Type) -> Value:
    return Value(f"{_operand(a, symbol)} {symbol} {_operand(b, symbol, False)}", kind, symbol)


def _cast(x: Value, kind: str) -> Value:
    widest(x.type)
    if (x.type, kind) == ("int64_t", "float"):
        return Value(f"float_from_int64({x.code})", kind)
    return x if x.type == kind else Value(f"({kind}){_operand(x, 'unary')}", kind, "unary")


class Expressions:
    """Translates them within one function."""

    def __init__(self, program: Program, namespace: dict[str, Any]) -> None:
        self.program, self.namespace = program, namespace
        self.variables: dict[str, Value] = {}
        self.module: str = namespace["__name__"]
        self.needs: set[str] = set()
        """The modules whose kernels and constants it uses."""

    def call_kernel(self, kernel: Any, arguments: list[Value]) -> Value:
        raise NotImplementedError

    def value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(value=bool() | int() | float() as x):
                return literal(x)
            case ast.Name(id=name) if name in self.variables:
                return self.variables[name]
            case ast.Name(id=name) if name in self.namespace or hasattr(builtins, name):
                static = self.namespace.get(name, vars(builtins).get(name))
                return self._static(self.module, name, static)
            case ast.Attribute(value=owner, attr=name):
                return self._member(self.value(owner), name)
            case ast.Subscript(value=owner, slice=ast.Constant(value=str(name))):
                return self._member(self.value(owner), name)
            case ast.Subscript(value=owner, slice=index):
                indices = index.elts if isinstance(index, ast.Tuple) else [index]
                return reduce(self._index, indices, self.value(owner))
            case ast.Tuple(elts=[_, *_] as items):
                return self.tuple_of([self.value(x) for x in items])
            case ast.BinOp(left=a, op=operator, right=b):
                return self.binary(self.value(a), operator, self.value(b))
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as x)):
                return literal(-x)
            case ast.UnaryOp(op=ast.USub() | ast.Invert() as operator, operand=operand):
                found, sign = self.value(operand), "-" if isinstance(operator, ast.USub) else "~"
                if found.type == "bool":
                    raise Unsupported("a bool is negated by `not`")
                return Value(sign + _operand(found, "unary"), widest(found.type, "int"), "unary")
            case ast.UnaryOp(op=ast.Not()):
                return self.condition(node)
            case ast.BoolOp():
                return self.condition(node, only_bools=True)
            case ast.Compare(left=left, ops=operators, comparators=others):
                if any(isinstance(x, ast.Call) for y in others[:-1] for x in ast.walk(y)):
                    raise Unsupported("the middle of a chained comparison would be called twice")
                pairs = pairwise(map(self.value, [left, *others]))
                tests = [self.binary(a, op, b) for op, (a, b) in zip(operators, pairs, strict=True)]
                return reduce(lambda a, b: _joined(a, "&&", b, "bool"), tests)
            case ast.IfExp(test=test, body=yes, orelse=no):
                return self._choice(self.condition(test), yes, no)
            case ast.Call(func=function, args=arguments, keywords=[]):
                return self._call(self.value(function).known, [self.value(x) for x in arguments])
        raise Unsupported(f"`{ast.unparse(node)}` is unknown here, or outside the subset")

    def condition(self, node: ast.expr, only_bools: bool = False) -> Value:
        """For its truth alone, which is `known` where the parameters decide it."""
        match node:
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                found = self.condition(operand)
                if found.known is not None:
                    return literal(not found.known)
                return Value("!" + _operand(found, "unary"), "bool", "unary")
            case ast.BoolOp(op=operator, values=operands):
                decisive, tests = isinstance(operator, ast.Or), []
                for operand in operands:
                    found = self.condition(operand, only_bools)
                    if found.known is None:
                        tests.append(found)
                    elif bool(found.known) == decisive:
                        tests.append(literal(decisive))
                        break
                symbol = _SYMBOLS[type(operator)]
                tests = tests or [literal(not decisive)]
                return reduce(lambda a, b: _joined(a, symbol, b, "bool"), tests)
        found = self.value(node)
        if widest(found.type) != "bool" and only_bools:
            raise Unsupported("outside a condition, `and` and `or` take only bools")
        return found

    def converted(self, x: Value, kind: Type) -> Value:
        """As a variable of this type holds it, if nothing is lost."""
        if x.type == kind:
            return x
        if isinstance(kind, Tuple) and len(x.items) == len(kind.items):
            return self.tuple_of(list(map(self.converted, x.items, kind.items)), kind)
        if x.type in SCALARS and kind in SCALARS and widest(x.type, kind) == kind:
            if kind != "float":
                return x
            return literal(float(x.known)) if x.code.lstrip("-").isdigit() else _cast(x, "float")
        if isinstance(x.type, Array) and for_local(x.type) == kind:
            return x
        raise Unsupported(f"`{x.code}` is {x.type}, where {kind} is needed")

    def tuple_of(self, items: list[Value], kind: Tuple | None = None) -> Value:
        if not all(x.type in SCALARS or isinstance(x.type, Tuple) for x in items):
            return Value("", None, items=tuple(items))  # it can only be unpacked
        kind = kind or Tuple(tuple(for_local(x.type) for x in items))
        inside = ", ".join(x.code for x in items)
        inside = f"{{{inside}}}" if kind.uniform else inside
        return Value(f"({self.program.type_name(kind)}){{{inside}}}", kind, items=tuple(items))

    def item(self, owner: Value, index: Value) -> Value:
        """Of a tuple."""
        kind = owner.type
        assert isinstance(kind, Tuple)
        if (n := index.known) is None:
            if not kind.uniform:
                raise Unsupported("a tuple of several types needs a constant index")
            return Value(f"{_operand(owner, 'unary')}.at[{index.code}]", kind.items[0])
        n %= len(kind.items)
        member = f"at[{n}]" if kind.uniform else f"at{n}"
        found = Value(f"{_operand(owner, 'unary')}.{member}", kind.items[n])
        return owner.items[n] if owner.items else found

    def binary(self, a: Value, operator: ast.AST, b: Value) -> Value:
        kind, symbol = widest(a.type, b.type), _SYMBOLS.get(type(operator), "")
        if isinstance(operator, ast.Pow):
            if b.known == 2:
                return self._helper("square", [a])
            if kind == "float":
                return self._library("powf", [a, b])
        elif kind == "float" or symbol == "/":
            if symbol in (*_SUMS, *_PRODUCTS, *_COMPARISONS):
                a, b = self.converted(a, "float"), self.converted(b, "float")
                return _joined(a, symbol, b, "bool" if symbol in _COMPARISONS else "float")
        elif isinstance(operator, ast.FloorDiv | ast.Mod):
            return self._helper("modulo" if isinstance(operator, ast.Mod) else "divide", [a, b])
        elif symbol in _COMPARISONS or (kind == "bool" and symbol in ("&", "|", "^")):
            return _joined(a, symbol, b, "bool")
        elif symbol:
            # Where an int has 16 bits, C would do this in too few.
            if symbol == "<<" or (kind in INTEGERS[:5] and {a.type, b.type} != {"int"}):
                a = _cast(a, kind := widest(kind, "int32_t"))
            return _joined(a, symbol, b, kind)
        raise Unsupported(f"{type(operator).__name__} of {a.type} and {b.type}")

    def _static(self, module: str, name: str, x: Any) -> Value:
        """Something of a module's."""
        if isinstance(x, int | float | np.number | np.ndarray):
            return self._constant(constant_origin(module, name), x)
        if type(x) is tuple:
            return self.tuple_of([literal(item) for item in x])
        return Value(name, None, known=x, root=module)

    def _constant(self, origin: Origin, x: Any) -> Value:
        self.needs.add(origin.module)
        return self.program.constant(origin, x)

    def _member(self, owner: Value, name: str) -> Value:
        if isinstance(owner.type, Constants):
            return self.program.parameter(owner, name)
        if isinstance(owner.type, Struct) and (kind := dict(owner.type.fields).get(name)):
            self.program.used_fields.add((owner.type, name))
            code = member(owner, name)
            return (
                Value(f"&{code}", kind, "unary") if isinstance(kind, Struct) else Value(code, kind)
            )
        if owner.type is None and hasattr(owner.known, name):
            x = getattr(owner.known, name)
            if isinstance(owner.known, ModuleType):
                return self._static(owner.known.__name__, name, x)
            origin = constant_origin(owner.root, owner.code)  # of a named tuple
            return self._constant(origin._replace(column=x, name=name, about=""), x)
        raise Unsupported(f"`{owner.code}` has no field `{name}`")

    def _index(self, owner: Value, node: ast.expr) -> Value:
        kind = owner.type
        match node, kind:
            case ast.Slice(lower=ast.expr() as start, upper=None, step=None), Array():
                tail = _joined(owner, "+", self._whole(start), for_local(kind))
                return tail._replace(root=owner.root)
            case ast.Slice(lower=start, upper=stop, step=None), Tuple(items=items):
                ends = [
                    self.value(start) if start else literal(0),
                    self.value(stop) if stop else literal(len(items)),
                ]
                if all(x.known is not None for x in ends) and "(" not in owner.code:
                    chosen = range(len(items))[ends[0].known : ends[1].known]
                    return self.tuple_of([self.item(owner, literal(n)) for n in chosen])
            case _, Tuple():
                return self.item(owner, self.value(node))
            case _, Array(element=element, shape=shape, const=const):
                code = f"{_operand(owner, 'unary')}[{self._whole(node).code}]"
                return Value(
                    code,
                    Array(element, shape[1:], const) if shape[1:] else element,
                    root=owner.root,
                )
        raise Unsupported(f"`{owner.code}` cannot be indexed by `{ast.unparse(node)}`")

    def _whole(self, node: ast.expr) -> Value:
        if (found := self.value(node)).type not in INTEGERS or (found.known or 0) < 0:
            raise Unsupported("an index must be an int, and not negative")
        return found

    def _choice(self, test: Value, yes: ast.expr, no: ast.expr) -> Value:
        if test.known is not None:
            return self.value(yes if test.known else no)
        a, b = self.value(yes), self.value(no)
        kind = widest(a.type, b.type) if a.type in SCALARS else for_local(a.type)
        codes = (_operand(x, "?") for x in (test, self.converted(a, kind), self.converted(b, kind)))
        if isinstance(kind, Struct | Constants) or (isinstance(kind, Array) and a.root + b.root):
            raise Unsupported("choose between records, or arrays that are arguments, with `if`")
        return Value("{} ? {} : {}".format(*codes), kind, "?")

    def _helper(self, what: str, arguments: list[Value]) -> Value:
        kind = widest("int32_t", *(x.type for x in arguments))
        inside = ", ".join(self.converted(x, kind).code for x in arguments)
        return Value(f"{self.program.helper(what, kind)}({inside})", kind)

    def _library(self, name: str, arguments: list[Value]) -> Value:
        inside = ", ".join(self.converted(x, "float").code for x in arguments)
        return Value(f"{name}({inside})", "float")

    def _call(self, function: Any, arguments: list[Value]) -> Value:
        if hasattr(function, "py_func"):
            return self.call_kernel(function, arguments)
        if function in LIBM:
            return self._library(LIBM[function], arguments)
        if function in (min, max) and len(arguments) > 1:
            return reduce(lambda a, b: self._helper(function.__name__, [a, b]), arguments)
        if function not in BUILT_IN or len(arguments) != 1:
            raise Unsupported(f"`{getattr(function, '__name__', '?')}` is not a kernel")
        [x] = arguments
        if function is abs:
            return self._library("fabsf", [x]) if x.type == "float" else self._helper("abs", [x])
        if function in _CASTS:
            return _cast(x, _CASTS[function])
        if function is int:
            return x if x.type == "int64_t" else _cast(x, "int32_t")
        if function is math.floor:
            return _cast(self._library("floorf", [x]), "int32_t")
        if function in (math.isfinite, math.isnan):
            return _cast(self._library(function.__name__, [x]), "bool")
        if function is len and isinstance(x.type, Tuple):
            return literal(len(x.type.items))
        if function is len and isinstance(x.type, Array) and x.type.shape[0] is not None:
            return literal(x.type.shape[0])
        raise Unsupported(f"`{function.__name__}` of `{x.code}`. Pass an array's length with it.")
