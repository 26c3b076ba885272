"""Jinja's sandbox keeps a template from reaching Python. This one also keeps it from using up time or memory.

Every turn of a loop, call, filter and operator is a step, and whatever it makes is measured. The few operations that
could go far past a limit in one step are estimated before they run.
"""

import functools
import re
import time
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence
from contextvars import ContextVar
from typing import Any

from jinja2 import StrictUndefined, Template, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment, SandboxedFormatter
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from streamcheck.values.secrets import MASKS

MAX_STEPS = 500_000
MAX_SIZE = 2_000_000
MAX_TOTAL_SIZE = 20_000_000
MAX_DIGITS = 4000
MAX_SECONDS = 2
_SIZE_OF_AN_ITEM = 10

# What these make, or the time that they take, is up to the length of their subject times the size of an argument.
_TIMES_A_NUMBER = {"expandtabs", "indent", "tojson"}
_TIMES_A_TEXT = {"join", "translate", "strip", "lstrip", "rstrip", "trim", "rfind", "rindex", "rsplit", "rpartition"}
_AS_WIDE_AS_A_NUMBER = {"center", "ljust", "rjust", "zfill", "to_bytes", "batch", "slice"}
# These take time that grows with the square of their input.
_SLOW = {"wordwrap", "urlize", "striptags", "pprint", "encode", "decode", "parse", "strftime", "strptime", "ds_format"}
_LONGEST_SLOW_INPUT = 10_000
_PERCENT_WIDTHS = re.compile(r"[%)][-#0 +]*+(\d*+|\*)(?:\.(\d*+|\*))?[a-zA-Z]")


class PastLimit(Exception):
    """A template went past a limit."""


class _Meter:
    """What one rendering has used."""

    def __init__(self) -> None:
        self.steps = self.size = 0
        self.deadline: float | None = None

    def step(self, size: int = 0) -> None:
        self.steps += 1
        self.size += size
        if self.steps > MAX_STEPS:
            raise PastLimit(f"it takes more than the limit of {MAX_STEPS:,} steps")
        if self.size > MAX_TOTAL_SIZE:
            raise PastLimit(f"it makes more than the limit of {MAX_TOTAL_SIZE:,} characters in all")
        if not self.steps % 16:  # the processor's time, so that a busy machine refuses nothing
            now = time.thread_time()
            self.deadline = self.deadline or now + MAX_SECONDS
            if now > self.deadline:
                raise PastLimit(f"it takes more than the limit of {MAX_SECONDS} seconds")


# Unset while Jinja compiles, which stops it from working out constants then, unmeasured.
_meter: ContextVar[_Meter] = ContextVar("meter")


def _allow(size: float, limit: int = MAX_SIZE) -> None:
    if size > limit:
        raise PastLimit(f"it makes a value past the limit of {MAX_SIZE:,} characters")


def _allow_digits(digits: float) -> None:
    if digits > MAX_DIGITS:
        raise PastLimit(f"it makes a number past the limit of {MAX_DIGITS:,} digits")


def _size(value: Any) -> int:
    """About as many characters as it prints to. Counting stops once that is past the limit."""
    size, waiting = 0, [value]
    while waiting and size <= MAX_SIZE:
        value = waiting.pop()
        if isinstance(value, str | bytes):
            size += len(value)
        elif isinstance(value, int):
            size += value.bit_length() * 3 // 10
        elif isinstance(value, list | tuple | set | dict | MappingView):
            size += _SIZE_OF_AN_ITEM * len(value)
            waiting += value.items() if isinstance(value, dict) else value  # type: ignore[arg-type]
    return size


def _made(value: Any) -> Any:
    size = len(value) if type(value) is str else _size(value)
    _allow(size)
    if isinstance(value, int):
        _allow_digits(size)
    _meter.get().step(size)
    return value


def _turn(value: Any, size: int) -> Any:
    _meter.get().step(size)
    return value


def _cut(value: Any, *bounds: int | None) -> Any:
    return _run("", lambda: value[slice(*bounds)], [value])


def _run(name: str, work: Callable[[], Any], inputs: Sequence[Any]) -> Any:
    """`inputs` starts with the subject: what is filtered, or whose method is called."""
    _meter.get().step()
    if inputs:
        _estimate(name, *inputs)
    result = work()
    if inputs and not any(isinstance(each, str) and len(each) > 3 for each in inputs[1:]):
        MASKS.add_made_from(inputs[0], result)  # with longer arguments it could differ on every date, without end
    return map(_made, result) if isinstance(result, Iterator) and not hasattr(result, "index0") else _made(result)


def _estimate(name: str, subject: Any, *arguments: Any) -> None:
    def widest() -> int:
        return max((abs(each) if isinstance(each, int) else _size(each) for each in arguments), default=0)

    if name in _AS_WIDE_AS_A_NUMBER:
        _allow(max((each for each in arguments if isinstance(each, int)), default=0))
    elif name in _TIMES_A_NUMBER:
        places = _size(subject) if name == "tojson" else len(re.findall(r"[^\S ]", str(subject))) + 1
        _allow(places * widest(), MAX_TOTAL_SIZE)
    elif name in _TIMES_A_TEXT and arguments:
        lengths = [
            len(each) if isinstance(each, list | tuple | range) else _size(each) for each in (subject, *arguments)
        ]
        _allow(lengths[0] * max(lengths[1:]), MAX_TOTAL_SIZE)
    elif name == "replace" and len(arguments) > 1:
        old, new = arguments[:2]
        places = subject.count(old) if isinstance(subject, str) and isinstance(old, str) else _size(subject) + 100
        _allow(places * _size(new), MAX_TOTAL_SIZE)
    elif name in ("format", "%") and not isinstance(subject, int | float):
        _estimate_percent(str(subject), arguments)
    elif name == "round":
        _allow_digits(widest())
    is_slow = name in _SLOW or (name == "sum" and any(isinstance(each, list | tuple) for each in arguments))
    if is_slow and _size([subject, *arguments]) > _LONGEST_SLOW_INPUT:
        raise PastLimit(f"it gives {name} more than its limit of {_LONGEST_SLOW_INPUT:,} characters")


def _estimate_percent(text: str, arguments: Sequence[Any]) -> None:
    widths = [width for field in _PERCENT_WIDTHS.findall(text) for width in field if width]
    given = sum(abs(each) for each in arguments if isinstance(each, int))
    _allow(sum(given if width == "*" else float(width) for width in widths))
    _allow(text.count("%(") * _size(arguments), MAX_TOTAL_SIZE)  # only by its name can a value be used again


def _listed(name: str, values: Sequence[Any]) -> list[Any]:
    """What is to be estimated has to have a length."""
    has_estimate = name in ("join", "sum")
    return [list(each) if has_estimate and isinstance(each, Iterator) else each for each in values]


def _metered(name: str, function: Any) -> Callable[..., Any]:
    subject = int(hasattr(function, "jinja_pass_arg"))  # some are given the context first

    @functools.wraps(function)
    def metered(*args: Any, **kwargs: Any) -> Any:
        given = _listed(name, args)
        named = [kwargs[key] for key in sorted(kwargs, reverse=True)]  # old, then new
        return _run(name, lambda: function(*given, **kwargs), [*given[subject:], *named])

    return metered


class _Formatter(SandboxedFormatter):
    def format_field(self, value: Any, format_spec: str) -> Any:
        _allow(len(format_spec), _LONGEST_SLOW_INPUT)
        _allow(sum(map(float, re.findall(r"\d+", format_spec))))
        return _made(super().format_field(value, format_spec))


class _Namespace(Namespace):
    def __repr__(self) -> str:
        return "<Namespace>"  # what it holds can change after it was measured


class _Metering(NodeTransformer):
    """Rewrites what the sandbox has no hook for as calls of filters."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        match node:
            case nodes.Output() | nodes.Concat():
                node.nodes = [n if isinstance(n, nodes.TemplateData) else _filter(n, "_made") for n in node.nodes]
            case nodes.List() | nodes.Dict() | nodes.Tuple(ctx="load"):
                return _filter(node, "_made")
            case nodes.Getitem(arg=nodes.Slice() as cut):
                return _filter(node.node, "_cut", *(n or nodes.Const(None) for n in (cut.start, cut.stop, cut.step)))
            case nodes.For() | nodes.Macro() | nodes.CallBlock() | nodes.Block():
                size = nodes.Const(sum(len(text.data) for text in node.find_all(nodes.TemplateData)))
                node.body.insert(0, nodes.ExprStmt(_filter(nodes.Const(None), "_turn", size)))
                if isinstance(node, nodes.For) and node.test:
                    node.test = _filter(node.test, "_turn", nodes.Const(0))
        return node


def _filter(node: nodes.Node, name: str, *arguments: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, list(arguments), [], None, None)


class LimitedEnvironment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def __init__(self, filters: Mapping[str, Callable[..., Any]]) -> None:
        super().__init__(undefined=StrictUndefined)
        del self.globals["lipsum"]
        self.globals["namespace"] = _Namespace
        self.tests = {name: _metered("", test) for name, test in self.tests.items()}
        self.filters = {name: _metered(name, each) for name, each in {**self.filters, **filters}.items()}
        self.filters |= {"_made": _made, "_turn": _turn, "_cut": _cut}

    def limited(self, text: str) -> Callable[[Mapping[str, Any]], str]:
        """A function that renders `text`, or raises PastLimit."""
        tree = _Metering().visit(self.parse(text))
        template: Template = self.from_string(tree.set_lineno(1).set_environment(self))

        def render(variables: Mapping[str, Any]) -> str:
            token = _meter.set(_Meter())
            try:
                rendered = template.render(variables)
            except RecursionError:
                raise PastLimit("it calls itself past the limit of depth") from None
            finally:
                _meter.reset(token)
            _allow(len(rendered) - len(text))
            return rendered

        return render

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
        given, call = _listed(name, args), super().call
        named = [value for key, value in kwargs.items() if not key.startswith("_")]  # Jinja adds some of its own
        inputs = [*([] if owner is None else [owner]), *given, *named]
        return _run(name, lambda: call(context, function, *given, **kwargs), inputs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%":
            _estimate("%", left, *(right if isinstance(right, tuple) else [right]))
        elif operator == "**" and isinstance(left, int) and isinstance(right, int) and abs(left) > 1:
            _allow_digits((left.bit_length() - 1) * right * 3 // 10)
        elif operator == "*" and isinstance(left, int) != isinstance(right, int):
            times, repeated = (left, right) if isinstance(left, int) else (right, left)
            _allow(times * _size(repeated))
        return _made(super().call_binop(context, operator, left, right))

    def getitem(self, obj: Any, argument: Any) -> Any:
        _meter.get().step()  # filters such as `sort` look up attributes by this
        return super().getitem(obj, argument)

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        if super().wrap_str_format(value) is None:
            return None
        fill = functools.partial(_Formatter(self).vformat, value.__self__)
        return (
            (lambda *args, **kwargs: fill(args, kwargs))
            if value.__name__ == "format"
            else lambda names: fill((), names)
        )
