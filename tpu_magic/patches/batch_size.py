"""Find the number that sets a notebook's batch size, and lower it."""

import ast
from dataclasses import dataclass

from tpu_magic.findings import Patch
from tpu_magic.patches import build
from tpu_magic.source import rewrite, syntax
from tpu_magic.source.code import Code

_EVALUATION_WORDS = {"val", "valid", "validation", "eval", "test", "infer", "inference"}
_NOT_A_SIZE = {"num", "n", "idx", "index", "id", "axis", "dim", "norm", "count", "steps", "first"}
_SPLITTING = ("Mesh", "make_mesh", "pmap", "shard", "TPUStrategy", "DataParallel")
_USUAL_DEVICES = 8


@dataclass(frozen=True)
class Knob:
    """One setting. It has several literals if `try` and `except` both set it."""

    name: str
    literals: tuple[ast.Constant, ...]
    is_per_device: bool  # The notebook multiplies it by something, so devices divide the result.
    divisor: int  # The notebook divides it by this.


def knobs(code: Code) -> list[Knob]:
    """The likeliest first: training before evaluation, unless the failing line evaluates."""
    found: dict[tuple[ast.Constant, ...], Knob] = {}
    for name, use in _uses(code):
        trace = _Trace(code)
        if literals := tuple(dict.fromkeys(trace.literals(use))):
            name = _name_of(literals[0]) or name
            found.setdefault(literals, Knob(name, literals, trace.is_scaled, trace.divisor))
    failing_words = syntax.words(*code.failing_calls())
    is_evaluating = bool(failing_words & {"predict", "evaluate"})

    def rank(knob: Knob) -> bool:
        return bool(syntax.words(knob.name) & _EVALUATION_WORDS) != is_evaluating

    return sorted(found.values(), key=rank)


def patch(code: Code, knob: Knob, share: float, devices: int) -> Patch:
    """Scale the knob to at most `share` of its value. `devices` is 0 if unknown."""
    is_split = not knob.is_per_device and code.calls_named(*_SPLITTING)
    unit = knob.divisor * ((devices or _USUAL_DEVICES) if is_split else 1)
    splices, changes = [], []
    for literal in knob.literals:
        assert isinstance(literal.value, int)
        units = int(literal.value * share / unit)
        if units < 1:
            raise build.WithheldError(
                f"A smaller `{knob.name}` is not offered: by estimate, even the smallest would "
                "not fit. Shorten the sequences, or shrink or shard the model."
            )
        size = unit * 2 ** (units.bit_length() - 1)
        splices += rewrite.replace(literal, str(size))
        changes.append(f"from {literal.value} to {size}")
    note = "The size is an estimate. A smaller batch may want a lower learning rate."
    return build.edited(code, f"Lower `{knob.name}` {changes[0]}", "review", splices, [note])


def _is_batch_size(name: str) -> bool:
    words = syntax.words(name)
    return bool(words & {"batch", "batchsize", "bs", "bsz"}) and not words & _NOT_A_SIZE


def _uses(code: Code) -> list[tuple[str, ast.expr]]:
    references = [
        node
        for node in code.find(ast.expr)
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
        if isinstance(node.ctx, ast.Load) and not _only_feeds_another_setting(node)
    ]
    named: list[tuple[str, ast.expr]] = [
        *((syntax.last_name(node), node) for node in references),
        *((keyword.arg or "", keyword.value) for keyword in code.find(ast.keyword)),
        *(("batch", call.args[0]) for call in code.calls_named("batch") if call.args),
    ]
    return [(name, node) for name, node in named if _is_batch_size(name)]


def _only_feeds_another_setting(node: ast.expr) -> bool:
    """`BS` in `BATCH = BS * replicas` is reached from `BATCH`, with its factor."""
    match syntax.statement_of(node):
        case ast.Assign(targets=[target], value=ast.BinOp()) | ast.AugAssign(target=target):
            return _is_batch_size(syntax.last_name(target))
    return False


def _name_of(literal: ast.Constant) -> str:
    holder = next(each for each in syntax.ancestors(literal) if not isinstance(each, ast.BinOp))
    match holder:
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
            return syntax.last_name(target)
    return ""


class _Trace:
    """Follows one use of a batch size back to its literals, noting the arithmetic on the way."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._seen: set[ast.expr] = set()
        self.is_scaled = False
        self.divisor = 1

    def literals(self, node: ast.expr) -> list[ast.Constant]:
        if node in self._seen or not self._code.runs(node):
            return []
        self._seen.add(node)
        match node:
            case ast.Constant(value=value):
                return [node] if type(value) is int and value > 0 else []
            case ast.IfExp():
                return [*self.literals(node.body), *self.literals(node.orelse)]
            case ast.BinOp(op=ast.Mult()):
                return self._factor(node)
            case ast.BinOp(op=ast.FloorDiv()):
                divisor = self._code.constants.single(node.right)
                self.divisor *= divisor if type(divisor) is int and divisor > 0 else _USUAL_DEVICES
                return self.literals(node.left)
        return [each for origin in self._in_effect(node) for each in self.literals(origin)]

    def _factor(self, product: ast.BinOp) -> list[ast.Constant]:
        """The side that is the batch, not the replica count."""
        sides = [product.left, product.right]
        named = [side for side in sides if _is_batch_size(syntax.last_name(side))]
        plain = [side for side in sides if isinstance(side, ast.Constant | ast.BinOp)]
        self.is_scaled = True
        return next(filter(None, map(self.literals, (*named, *plain))), [])

    def _in_effect(self, node: ast.expr) -> list[ast.expr]:
        """Of several assignments, those that can have given the value that the kernel holds."""
        constants = self._code.constants
        origins = [origin for origin in self._code.origins.of(node) if origin]
        value = constants.single(node)
        fitting = [origin for origin in origins if constants.single(origin) in (None, value)]
        return fitting if value is not None and fitting else origins
