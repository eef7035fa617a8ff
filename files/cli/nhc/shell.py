"""The little of bash that an nhc.conf uses: quotes, variables and arithmetic. Anything that would run is refused."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Iterator

from ....plugins.module_utils.errors import NodemendError

Lookup = Callable[[str], str]
_EXPANSION = r"\$\(\((?P<sum>(?:[^()]|\([^()]*\))*)\)\)|\$(?P<name>[A-Za-z_]\w*)|\$\{(?P<braced>[A-Za-z_]\w*)\}"
_PIECE = re.compile(
    rf"""'(?P<single>[^']*)'|"(?P<double>(?:[^"\\]|\\.)*)"|\\(?P<escaped>.)|{_EXPANSION}|(?P<plain>.)"""
)
_IN_QUOTES = re.compile(rf"""\\(?P<escaped>[$`"\\])|{_EXPANSION}|(?P<live>`|\$[({{\d@*#?$!])""")
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.floordiv}
_PER = {"HW_CORES": "core", "HW_THREADS": "thread"}
MAX_WORD = 4096
MAX_WORDS = 1000


def split(line: str, lookup: Lookup) -> list[str]:
    """The words of a simple command. A multiple of the node's cores comes out as `2/core`."""
    words: list[str] = []
    word: str | None = None
    for text, splits in _pieces(line, lookup):
        # What a variable in an assignment holds is not split.
        assigning = word and re.match(r"\w+=", word) and words in ([], ["export"]) and not text.isspace()
        for index, part in enumerate(re.split(r"\s+", text) if splits and not assigning else [text]):
            if index and word is not None:
                words.append(word)
                word = None
            if part or not splits:
                word = (word or "") + part
        if word and len(word) > MAX_WORD:
            raise NodemendError(f"a word is longer than {MAX_WORD} characters")
        if len(words) > MAX_WORDS:
            raise NodemendError(f"it has more than {MAX_WORDS} words")
    return words if word is None else [*words, word]


def _pieces(line: str, lookup: Lookup) -> Iterator[tuple[str, bool]]:
    for match in _PIECE.finditer(line):
        kind = match.lastgroup or ""
        text = match[kind]
        if kind in ("single", "escaped"):
            yield text, False
        elif kind == "double":
            yield _IN_QUOTES.sub(lambda inner: inner["escaped"] or _expand(inner, lookup), text), False
        elif kind != "plain":
            yield _expand(match, lookup), True
        elif text == "#":
            return
        elif text in "'\"":
            raise NodemendError(f"a {text} is never closed")
        elif text in ";&|<>()`" or (text == "$" and re.match(r"[{'\d@*?$!]", line[match.end() :])):
            raise NodemendError(f"it uses the shell's {text}; put the line in a script in checks.d")
        else:
            yield text, text.isspace()


def _expand(match: re.Match[str], lookup: Lookup) -> str:
    if match.lastgroup == "live":
        raise NodemendError(f"it uses the shell's {match[0]}; put the line in a script in checks.d")
    if match.lastgroup == "sum":
        return _calculate(match["sum"], lookup)
    name = match["name"] or match["braced"]
    return f"1/{_PER[name]}" if name in _PER else lookup(name)


def _calculate(expression: str, lookup: Lookup) -> str:
    def value(node: ast.expr, cpus: int) -> int:
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            return int(_OPERATORS[type(node.op)](value(node.left, cpus), value(node.right, cpus)))
        if isinstance(node, ast.Name):
            return cpus if node.id in _PER else int(lookup(node.id))
        if isinstance(node, ast.Constant) and type(node.value) is int:
            return node.value
        raise ValueError

    units = {unit for name, unit in _PER.items() if name in expression}
    try:
        tree = ast.parse(re.sub(r"[${}]", "", expression[:200]).strip(), mode="eval").body
        none, some, more = (value(tree, cpus) for cpus in (0, 1000, 3000))
        if not units and len(expression) <= 200:
            return str(none)
        if len(units) == 1 and none == 0 and more == 3 * some:
            return f"{some / 1000:g}/{units.pop()}"
    except (SyntaxError, ValueError, ZeroDivisionError, OverflowError):
        pass
    raise NodemendError(f"$(({expression[:60]})) is neither a number nor a multiple of HW_CORES or HW_THREADS")
