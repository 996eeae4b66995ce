"""Runs a kernel's syntax tree for all the threads of a CTA at once.

`mask` holds the threads that run the current line. A branch runs its first side for the threads
that take it and then its second for the others. A loop runs trip by trip while any thread has one
left. A jump takes its threads out of the mask until the place that they jump to.
"""

import ast
import functools
import operator
import textwrap
from collections import ChainMap
from dataclasses import dataclass

import numpy as np

from .arithmetic import (
    DTYPES,
    common_type,
    data_of,
    dividing,
    elementwise,
    is_float,
    is_typed,
    matrix_product,
    shift_left,
    shift_right,
    where,
)
from .cluster import Cluster
from .library import BUILTINS, Range, undefined
from .values import Element, Local, Scalar, Undefined, View, uniform

SAME_ON_ARRAYS = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul},
    **{ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor},
    **{ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert},
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Eq: operator.eq},
    **{ast.Gt: operator.gt, ast.GtE: operator.ge, ast.NotEq: operator.ne},
    **{ast.Div: operator.truediv, ast.Pow: operator.pow},
}
OPERATORS = {
    **{kind: elementwise(function, function) for kind, function in SAME_ON_ARRAYS.items()},
    ast.FloorDiv: dividing(operator.floordiv),
    ast.Mod: dividing(operator.mod),
    ast.MatMult: matrix_product,
    ast.LShift: elementwise(shift_left, operator.lshift),
    ast.RShift: elementwise(shift_right, operator.rshift),
    ast.Not: elementwise(np.logical_not, operator.not_),
}
ATOMICS = {"atomic_add": np.add, "atomic_max": np.fmax, "atomic_xor": np.bitwise_xor}


@dataclass
class Variable:
    value: Scalar


def truth(value):
    return value.data.astype(bool) if isinstance(value, Scalar) else np.bool_(value)


def multiplied(factors):
    return functools.reduce(OPERATORS[ast.Mult], factors)


def negated(factors):
    return OPERATORS[ast.USub](factors[0]), *factors[1:]


def add(left, op, right):
    """Adds or subtracts two lists of factors. The first product fuses with the sum."""
    if len(left) == len(right) == 1:
        return OPERATORS[type(op)](*left, *right)
    right = negated(right) if isinstance(op, ast.Sub) else right
    product, addend = (left, right) if len(left) == 2 else (right, left)
    return BUILTINS["fma"](*product, multiplied(addend))


class Launched(Exception):
    """Ends a first run, which is there to find the grid and the cluster."""


class Cta:
    def __init__(self, index, cluster=None):
        self.index, self.cluster = index, cluster
        self.mask = np.ones(1, bool)  # until `launch` says how many threads there are
        self.continued = None  # the threads that wait for the innermost loop's next trip
        self.returned = None  # the value of the innermost call
        self.left = None  # the threads that have left the innermost loop by `break`
        builtins = {
            "launch": self.launch,
            "cta_id": lambda: Scalar(np.int32(self.index)),
            "cluster_id": lambda: Scalar(np.int32(self.index // cluster.size)),
            "cluster_rank": lambda: Scalar(np.int32(self.index % cluster.size)),
            "thread_id": lambda: Scalar(self.threads()),
            "warp_id": lambda: Scalar(self.threads() // 32),
            "lane_id": lambda: Scalar(self.threads() % 32),
            "local": lambda kind: Local(undefined(kind[(len(self.mask), *kind.shape)]).array),
        }
        builtins |= cluster.builtins(index % cluster.size) if cluster else {}
        self.names = ChainMap({}, builtins, BUILTINS)

    def launch(self, grid=1, warps=4, cluster=1, specialize=False):
        if not self.cluster:
            raise Launched(uniform(grid), cluster)
        self.mask = np.ones(32 * warps, bool)

    def threads(self):
        return np.arange(len(self.mask), dtype=np.int32)

    def update(self, function, place, value):
        if isinstance(place, Element):
            place.update(function, data_of(value, place.dtype, in_tile=False), self.mask)
            return
        numbers = place.numbers()
        data = np.broadcast_to(data_of(value, place.dtype, in_tile=True), numbers.shape)
        inside = np.unravel_index(numbers[numbers >= 0], place.array.shape)
        function.at(place.array, inside, data[numbers >= 0])

    # Expressions

    def value(self, node):
        return self.read(self.place(node))

    def read(self, place):
        if isinstance(place, Element):
            return place.load(self.mask)
        return place.value if isinstance(place, Variable) else place

    def value_under(self, mask, node):
        outer, self.mask = self.mask, self.mask & mask
        value = self.value(node)
        self.mask = outer
        return value

    def place(self, node):
        """As `value`, but an element or a variable is not read yet."""
        match node:
            case None:
                return None
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.names[name]
            case ast.Tuple(items) | ast.List(items):
                return tuple(map(self.value, items))
            case ast.Subscript(whole, key):
                return self.value(whole)[self.key(key)]
            case ast.Attribute(whole, name):
                return getattr(self.value(whole), name)
            case ast.UnaryOp(op, x):
                return OPERATORS[type(op)](self.value(x))
            case ast.BinOp(x, ast.Add() | ast.Sub() as op, y):
                return add(self.factors(x), op, self.factors(y))
            case ast.BinOp(x, op, y) | ast.Compare(x, [op], [y]):
                return OPERATORS[type(op)](self.value(x), self.value(y))
            case ast.BoolOp(op, [x, y]):
                first, is_and = truth(self.value(x)), isinstance(op, ast.And)
                second = truth(self.value_under(first == is_and, y))
                return Scalar(first & second if is_and else first | second)
            case ast.IfExp(test, x, y):
                if not is_typed(condition := self.value(test)):
                    return self.value(x if condition else y)
                taken = truth(condition)
                return where(Scalar(taken), self.value_under(taken, x), self.value_under(~taken, y))
            case ast.Lambda(parameters, result):
                return self.function(parameters, [ast.Return(result)])
            case ast.Call(ast.Name(name), [target, x], []) if name in ATOMICS:
                return self.update(ATOMICS[name], self.place(target), self.value(x))
            case ast.Call(function, args, keywords):
                named = {keyword.arg: self.value(keyword.value) for keyword in keywords}
                return self.value(function)(*map(self.value, args), **named)
        raise NotImplementedError(ast.unparse(node))

    def factors(self, node):
        """Two, of a product of floats that is written as one. Else the value alone."""
        match node:
            case ast.BinOp(x, ast.Mult(), y):
                pair = self.value(x), self.value(y)
                return pair if any(map(is_float, pair)) else (multiplied(pair),)
            case ast.UnaryOp(ast.USub(), x):
                return negated(self.factors(x))
        return (self.value(node),)

    def key(self, node):
        """What stands in brackets. Its own sums and products of i32 values do not wrap."""
        match node:
            case ast.Tuple(items):
                return tuple(map(self.key, items))
            case ast.Slice(lower, upper, step):
                return slice(self.key(lower), self.key(upper), self.key(step))
            case ast.BinOp(x, ast.Add() | ast.Sub() | ast.Mult() as op, y):
                return OPERATORS[type(op)](self.key(x), self.key(y))
        value = self.value(node)
        return BUILTINS["i64"](value) if is_typed(value) and value.dtype == np.int32 else value

    def function(self, parameters, body):
        closure, positional = self.names, [parameter.arg for parameter in parameters.args]
        optional = [*positional[len(positional) - len(parameters.defaults) :]]
        optional += [parameter.arg for parameter in parameters.kwonlyargs]
        values = map(self.value, parameters.defaults + parameters.kw_defaults)
        defaults = dict(zip(optional, values, strict=True))

        def call(*args, **named):
            outer = self.names, self.mask
            given = dict(zip(positional, args, strict=False))
            self.names, self.returned = closure.new_child(defaults | given | named), None
            self.block(body)
            self.names, self.mask = outer
            return self.returned

        return call

    # Statements

    def store(self, place, value):
        if isinstance(place, Variable):
            data = data_of(value, place.value.dtype, in_tile=False)
            place.value = Scalar(np.where(self.mask, data, place.value.data))
        elif isinstance(place, Element):
            place.store(data_of(value, place.dtype, in_tile=False), self.mask)
        else:
            place.write(data_of(value, place.dtype, in_tile=True))

    def assign(self, target, value):
        if isinstance(target, ast.Tuple):
            for item, part in zip(target.elts, value, strict=True):
                self.assign(item, part)
        elif isinstance(target, ast.Name) and not isinstance(self.names.get(target.id), Variable):
            self.names[target.id] = value
        else:
            self.store(self.place(target), value)

    def block(self, statements):
        for statement in statements:
            if self.mask.any():
                self.statement(statement)

    def statement(self, node):
        nobody = np.zeros_like(self.mask)
        match node:
            case ast.Pass() | ast.Nonlocal() | ast.ImportFrom():
                pass
            case ast.Expr(x):
                self.value(x)
            case ast.Assign([target], x):
                self.assign(target, self.value(x))
            case ast.AnnAssign(ast.Name(name), kind, x):
                data = data_of(self.value(x), self.value(kind).dtype, in_tile=False)
                self.names[name] = Variable(Scalar(data))
            case ast.AugAssign(target, ast.Add() | ast.Sub() as op, x):
                place = self.place(target)
                self.store(place, add((self.read(place),), op, self.factors(x)))
            case ast.AugAssign(target, op, x):
                place = self.place(target)
                self.store(place, OPERATORS[type(op)](self.read(place), self.value(x)))
            case ast.FunctionDef(name, parameters, body):
                self.names[name] = self.function(parameters, body)
            case ast.If(test, body, otherwise):
                self.branch(truth(self.value(test)), body, otherwise)
            case ast.While(test, body, []):
                self.loop(self.trips_while(test), body)
            case ast.For(target, items, body, []):
                self.loop(self.trips_for(target, self.value(items)), body)
            case ast.With([ast.withitem(ast.Call(ast.Name("one"), [ast.Name("thread")]))], body):
                self.branch(self.threads() == 0, body, [])
            case ast.With([ast.withitem(ast.Call(ast.Name("each")), None)], body):
                self.block(body)  # lock step is one of the orders that the groups may run in
            case ast.Break():
                self.left, self.mask = self.left | self.mask, nobody
            case ast.Continue():
                self.continued, self.mask = self.continued | self.mask, nobody
            case ast.Return(x):
                self.returned, self.mask = self.value(x), nobody
            case _:
                raise NotImplementedError(ast.unparse(node))

    def branch(self, taken, body, otherwise):
        others, self.mask = self.mask & ~taken, self.mask & taken
        self.block(body)
        through, self.mask = self.mask, others
        self.block(otherwise)
        self.mask = self.mask | through

    def trips_while(self, test):
        while True:
            yield truth(self.value(test))

    def trips_for(self, target, items):
        if not isinstance(items, Range):
            for item in items:
                self.assign(target, item)
                yield np.True_
            return
        dtype = common_type(*items)
        index, stop, step = (data_of(x, dtype, in_tile=False).astype(object) for x in items)
        while True:
            self.names[target.id] = Scalar(np.array(index).astype(dtype))
            yield np.array((step > 0) & (index < stop) | (step < 0) & (index > stop), bool)
            index = index + step

    def loop(self, trips, body):
        """`trips` gives, before each trip, the threads that have one more."""
        outer = self.left, self.continued
        self.left = nobody = np.zeros_like(self.mask)
        for goes_on in trips:
            self.left, self.mask = self.left | self.mask & ~goes_on, self.mask & goes_on
            if not self.mask.any():
                break
            self.continued = nobody
            self.block(body)
            self.mask = self.mask | self.continued
        self.mask = self.mask | self.left
        self.left, self.continued = outer

    def run(self, module, args, defines):
        self.block(module.body)
        main = next(node for node in module.body if getattr(node, "name", None) == "main")
        values = []
        for parameter, arg in zip(main.args.args, args, strict=True):
            if isinstance(parameter.annotation, ast.Name):
                values.append(Scalar(np.array(arg, DTYPES[parameter.annotation.id])))
                continue
            values.append(View(arg))
            shape = parameter.annotation.slice
            for extent, size in zip(getattr(shape, "elts", [shape]), arg.shape, strict=True):
                if isinstance(extent, ast.Name):
                    self.names[extent.id] = Scalar(np.int32(size))
        self.names["main"](*values, **defines)


def run(source, *args, **defines):
    """Runs the source's kernel, which is named `main`, and updates the arrays in place."""
    module = ast.parse(textwrap.dedent(source))

    def run_cta(first, cluster, rank):
        with np.errstate(all="ignore"):
            Cta(first + rank, cluster).run(module, args, defines)

    try:
        run_cta(0, None, 0)
        raise Undefined("the kernel does not call `launch`")
    except Launched as launch:
        grid, size = launch.args
    for first in range(0, grid, size):
        cluster = Cluster(size)
        cluster.run(functools.partial(run_cta, first, cluster))
