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

from jinja2 import StrictUndefined, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment, SandboxedFormatter
from jinja2.visitor import NodeTransformer

from streamcheck.values.secrets import MASKS

MAX_STEPS = 500_000
MAX_SIZE = 2_000_000
MAX_TOTAL_SIZE = 20_000_000
MAX_DIGITS = 4000
MAX_SECONDS = 2

# The filters and methods whose cost is an argument; their subject times an argument; their input squared.
_WIDENING = {"center", "ljust", "rjust", "zfill", "to_bytes", "batch", "slice", "round"}
_MULTIPLYING = {"expandtabs", "indent", "tojson", "join", "translate", "replace"}
_SLOW = {"wordwrap", "urlize", "striptags", "pprint", "parse", "strftime", "strptime", "ds_format"}
_LONGEST_SLOW_INPUT = 10_000
_PERCENT_WIDTHS = re.compile(r"[%)][-#0 +]*+(\d*+|\*)(?:\.(\d*+|\*))?[a-zA-Z]")


class PastLimit(Exception):
    """A template went past a limit."""


def _allow(amount: float, limit: int = MAX_SIZE, unit: str = "characters") -> None:
    if amount > limit:
        raise PastLimit(f"it goes past the limit of {limit:,} {unit}")


class _Meter:
    """What one rendering has used. Time is the processor's, so that a busy machine refuses nothing."""

    def __init__(self) -> None:
        self.steps = self.size = 0
        self.started = time.thread_time()

    def step(self, size: int) -> None:
        self.steps += 1
        self.size += size
        _allow(self.size, MAX_TOTAL_SIZE, "characters in all")
        if not self.steps % 16:
            _allow(self.steps, MAX_STEPS, "steps")
            _allow(time.thread_time() - self.started, MAX_SECONDS, "seconds")


# Unset while Jinja compiles, which stops it from working out constants then, unmeasured.
_meter: ContextVar[_Meter] = ContextVar("meter")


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
            size += 10 * len(value)
            waiting += value.items() if isinstance(value, dict) else value  # type: ignore[arg-type]
    return size


def _made(value: Any, own_text: int = 0) -> Any:
    size = _size(value)
    _allow(size, *((MAX_DIGITS, "digits") if isinstance(value, int) else ()))
    _meter.get().step(size + own_text)
    return value


def _estimate(name: str, subject: Any = "", *arguments: Any) -> None:
    def count(value: Any) -> int:
        return abs(value) if isinstance(value, int) else len(value) if isinstance(value, list) else _size(value)

    numbers = sum(abs(each) for each in arguments if isinstance(each, int))
    if name in _WIDENING:
        _allow(numbers)
    elif name in _MULTIPLYING and not hasattr(subject, "year"):  # dates have a `replace` too
        _allow(max(count(subject), 1) * max(map(count, arguments), default=0), MAX_TOTAL_SIZE)
    elif name in _SLOW or (name == "sum" and any(isinstance(each, list | tuple) for each in arguments)):
        _allow(_size([subject, *arguments]), _LONGEST_SLOW_INPUT, f"characters for {name}")
    elif name == "format" and isinstance(subject, str):
        widths = (width for field in _PERCENT_WIDTHS.findall(subject) for width in field if width)
        _allow(sum(numbers if width == "*" else float(width) for width in widths))
        _allow(subject.count("%(") * _size(arguments), MAX_TOTAL_SIZE)  # only by its name can a value be used again


def _run(name: str, function: Any, subject: Sequence[Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Calls a filter or a function. `subject` holds the owner of a method."""
    _meter.get().step(0)
    args = [list(each) if name in ("join", "sum") and isinstance(each, Iterator) else each for each in args]
    inputs = [*subject, *args, *(value for key, value in kwargs.items() if not key.startswith("_"))]
    _estimate(name, *inputs)
    result = function(*args, **kwargs)
    if inputs and not any(isinstance(each, str) and len(each) > 3 for each in inputs[1:]):
        MASKS.add_made_from(inputs[0], result)  # with longer arguments it could differ on every date, without end
    return map(_made, result) if isinstance(result, Iterator) and not hasattr(result, "index0") else _made(result)


def _metered(name: str, function: Any) -> Callable[..., Any]:
    first = int(hasattr(function, "jinja_pass_arg"))  # some filters are given the context before their subject

    @functools.wraps(function)
    def metered(*args: Any, **kwargs: Any) -> Any:
        return _run(name, functools.partial(function, *args[:first]), (), args[first:], kwargs)

    return metered


class _Formatter(SandboxedFormatter):
    def format_field(self, value: Any, format_spec: str) -> Any:
        _allow(sum(map(float, re.findall(r"\d+", format_spec))))
        return _made(super().format_field(value, format_spec))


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
                node.body.insert(0, nodes.ExprStmt(_filter(nodes.Const(None), "_made", size)))
                if isinstance(node, nodes.For) and node.test:
                    node.test = _filter(node.test, "_made")
        return node


def _filter(node: nodes.Node, name: str, *arguments: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, list(arguments), [], None, None)


class LimitedEnvironment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def __init__(self, filters: Mapping[str, Callable[..., Any]]) -> None:
        super().__init__(undefined=StrictUndefined)
        del self.globals["lipsum"]
        every = {**self.filters, **filters, "_cut": lambda value, *bounds: value[slice(*bounds)]}
        self.filters = {name: _metered(name, each) for name, each in every.items()} | {"_made": _made}
        self.tests = {name: _metered("", test) for name, test in self.tests.items()}

    def limited(self, text: str) -> Callable[[Mapping[str, Any]], str]:
        """A function that renders `text`, or raises PastLimit."""
        template = self.from_string(_Metering().visit(self.parse(text)).set_lineno(1).set_environment(self))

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
        owner = [function.__self__] if hasattr(function, "__self__") else []
        call = functools.partial(super().call, context, function)
        return _run(getattr(function, "__name__", ""), call, owner, args, kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%":
            _estimate("format", left, *(right if isinstance(right, tuple) else [right]))
        elif operator == "**" and isinstance(left, int) and isinstance(right, int):
            _allow((left.bit_length() - 1) * abs(right) * 3 // 10, MAX_DIGITS, "digits")
        elif operator == "*" and isinstance(left, int) != isinstance(right, int):
            _allow(left * _size(right) if isinstance(left, int) else right * _size(left))
        return _made(super().call_binop(context, operator, left, right))

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        if super().wrap_str_format(value) is None:
            return None
        fill = functools.partial(_Formatter(self).vformat, value.__self__)
        if value.__name__ == "format_map":
            return lambda names: fill((), names)
        return lambda *args, **kwargs: fill(args, kwargs)
