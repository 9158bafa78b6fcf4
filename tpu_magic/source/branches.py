"""Tell which side of an `if` runs, so that a notebook's GPU branch is left alone."""

import ast

from tpu_magic.source import syntax
from tpu_magic.source.constants import Constants

_TPU_WORDS = {"tpu", "xla"}
_GPU_WORDS = {"gpu", "cuda"}


def is_skipped(node: ast.AST, constants: Constants) -> bool:
    """Whether a node lies in a branch that does not run on a TPU."""
    child = node
    for branch in syntax.ancestors(node):
        if isinstance(branch, ast.If | ast.IfExp) and child is not branch.test:
            in_body = child is branch.body or child in _statements(branch)
            if _outcome(branch.test, constants) == (not in_body):
                return True
        child = branch
    return False


def _statements(branch: ast.If | ast.IfExp) -> list[ast.stmt]:
    return branch.body if isinstance(branch, ast.If) else []


def _outcome(test: ast.expr, constants: Constants) -> bool | None:
    if isinstance(test, ast.BoolOp):
        outcomes = [_outcome(part, constants) for part in test.values]
        decisive = isinstance(test.op, ast.Or)
        return decisive if decisive in outcomes else None if None in outcomes else not decisive
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        outcome = _outcome(test.operand, constants)
        return None if outcome is None else not outcome
    if constants.is_setting(test):
        return bool(constants.single(test))
    # Otherwise only a question about the device is settled:
    # `if epoch == 0` goes both ways in one run.
    words = syntax.words(test)
    asks_tpu, asks_gpu = bool(words & _TPU_WORDS), bool(words & _GPU_WORDS)
    if asks_tpu == asks_gpu:
        return None
    if len(choices := constants.choices(test)) == 1:
        return bool(choices[0])
    match test:
        case ast.Compare(ops=[ast.NotEq() | ast.NotIn()], comparators=[other]):
            return asks_tpu == _is_empty(other)
        case ast.Compare(ops=[ast.IsNot() | ast.Gt()], comparators=[other]) if _is_empty(other):
            return asks_tpu
        case ast.Compare(ops=[ast.Eq() | ast.Is() | ast.In()], comparators=[other]):
            return asks_tpu != _is_empty(other)
        case ast.Compare():
            return None
    return asks_tpu


def _is_empty(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and not node.value
