"""The two small languages of a recipe: the pattern in `before`, and the template in `after`."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from jaxfix.codemods.analysis.arguments import parsed

REST, MORE = "_rest", "_more"  # the positional and the keyword arguments that `...` stands for
ANY_INDEX = "[...]"

_STEP = re.compile(r"\.([^\W\d]\w*)|\(((?:[^()]|\([^()]*\))*)\)|\[(-?\d+|\.\.\.)\]")
_DOTS = re.compile(r"(^|[(,] ?)\.\.\.(?= ?(?:[,)]|$))")
_UNPACKING = re.compile(r"(\w+(?:, *\w+)+) *= *(.*)")
_KEYWORD = re.compile(r"(\w+)=(?!=)(.*)", re.DOTALL)


class Parameters(NamedTuple):
    text: str  # as a lambda takes it


Step = str | int | Parameters  # an attribute, an index or a call


class Pattern(NamedTuple):
    name: str  # the dotted name that it starts from, unless it starts from
    receiver: str  # a variable
    steps: tuple[Step, ...]
    targets: tuple[str, ...] = ()  # of an unpacking

    @property
    def word(self) -> str:
        """What the source must spell."""
        first = self.steps[0] if self.receiver else self.name.rpartition(".")[2]
        return first if isinstance(first, str) else ""

    @property
    def calls(self) -> list[ast.arguments]:
        return [parsed(step.text) for step in self.steps if isinstance(step, Parameters)]

    @property
    def variables(self) -> set[str]:
        named = (node.arg for call in self.calls for node in ast.walk(call) if isinstance(node, ast.arg))
        return {self.receiver, *self.targets, *named} - {""}


def patterns(text: str, described: Collection[str]) -> Iterator[Pattern]:
    """`described` are the variables that have conditions, of which one may be the receiver."""
    if choice := re.search(r"\{([\w.\s,]*\w[\w.\s,]*)\}", text):
        for word in choice[1].split(","):
            yield from patterns(text[: choice.start()] + word.strip() + text[choice.end() :], described)
        return
    unpacking = _UNPACKING.fullmatch(text)
    targets, chain = (re.findall(r"\w+", unpacking[1]), unpacking[2]) if unpacking else ([], text)
    found = list(_STEP.finditer(f".{chain}"))
    if "".join(step[0] for step in found) != f".{chain}" or not found[0][1]:
        raise ValueError(f"{text!r} is not a name followed by calls, attributes and indices")
    steps: list[Step] = [step[1] or (_index(step[3]) if step[3] else _parameters(step[2])) for step in found]
    if steps[0] in described and len(steps) > 1:
        yield Pattern("", str(steps[0]), tuple(steps[1:]), tuple(targets))
        return
    length = next((index for index, step in enumerate(steps) if not isinstance(step, str)), len(steps))
    name = ".".join(map(str, steps[:length]))
    if length == 1 and not hasattr(builtins, name):
        raise ValueError(f"{name} is no dotted name, and has no condition in `when`")
    yield Pattern("builtins." * (length == 1) + name, "", tuple(steps[length:]), tuple(targets))


def _index(text: str) -> Step:
    return ANY_INDEX if text == "..." else int(text)


def _parameters(text: str) -> Parameters:
    marked = _DOTS.sub(rf"\1*{REST}", text.strip())
    marked += f", **{MORE}" * (REST in marked)
    names = [node.arg for node in ast.walk(ast.parse(f"def f({marked}): 0")) if isinstance(node, ast.arg)]
    if len(set(names)) < len(names):
        raise ValueError(f"({text}) names a parameter twice")
    return Parameters(marked)


def split_keyword(template: str) -> tuple[str, str]:
    """`"max=a_max"` names its argument, and `"a_max + 1"` does not."""
    named = _KEYWORD.fullmatch(template)
    return (named[1], named[2]) if named else ("", template)


def parse_template(template: str) -> ast.Module:
    """A new tree each time, since writing changes it."""
    return ast.parse(_DOTS.sub(rf"\1*{REST}", template.strip()))


def dotted_names(tree: ast.AST, variables: Collection[str]) -> dict[ast.expr, str]:
    """The whole dotted names in a template. A builtin has no dot."""
    own, found = {*variables, REST, *local_names(tree)}, dict[ast.expr, str]()
    inner = {node.value for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name | ast.Attribute) and node not in inner:
            text = ast.unparse(node)
            if re.fullmatch(r"[\w.]+", text) and text.partition(".")[0] not in own:
                found[node] = text
    return found


def local_names(tree: ast.AST) -> set[str]:
    """Those that a template's lambdas and comprehensions bind."""
    loops = (node.target for node in ast.walk(tree) if isinstance(node, ast.comprehension))
    bound = {name.id for target in loops for name in ast.walk(target) if isinstance(name, ast.Name)}
    return bound | {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
