"""From a formula's text to its terms. formulaic orders the operators; we expand them, within limits."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

from lineal.schema.formula.calls import MAX_DEPTH, Columns, Variable, read_call
from lineal.schema.formula.expressions import Node, column
from lineal.schema.formula.lexer import MAX_NESTING, Lexeme, lex, term_error
from lineal.schema.formula.response import Response
from lineal.schema.frames import Frame

MAX_TERMS = 100_000
MAX_ORDER = 32

Terms = dict[frozenset[int], None]  # An ordered set. A term is the places of its variables.
_OPERATORS = ("~", "+", "-", "*", "/", ":", "^", "**", "(", ")")


class Formula(NamedTuple):
    """Terms come by order of interaction, and their variables by first mention, as in R."""

    response: Response | None
    terms: tuple[tuple[Variable, ...], ...]
    intercept: bool = True
    offset: Node | None = None

    @property
    def learns_from_values(self) -> bool:
        """Whether some term takes more than labels from the training rows, such as knots or a mean."""
        return any(
            variable.function in ("bs", "ns", "poly", "cut", "lump")
            or any(node.op in ("scale", "center") for node in variable.expression.walk())
            for variable in self.variables
        )

    @classmethod
    def of_columns(cls, names: Iterable[Any]) -> "Formula":
        return cls(None, tuple((_plain(name),) for name in names))

    @property
    def variables(self) -> list[Variable]:
        return list(dict.fromkeys(itertools.chain(*self.terms)))

    @property
    def columns(self) -> list[Any]:
        """Those that the terms read."""
        return list(dict.fromkeys(name for each in self.variables for name in each.expression.columns))


def parse(text: str, frame: Frame, exclude: Collection[Any] = ()) -> Formula:
    """`.` leaves out the columns in `exclude`, and those of the response and the offsets."""
    return _Parser(text, frame, exclude).formula()


def _plain(name: Any) -> Variable:
    return Variable(str(name), column(name))


@cache
def _operator_table() -> Any:
    from formulaic.parser import DefaultOperatorResolver

    return DefaultOperatorResolver()


class _Parser:
    def __init__(self, text: str, frame: Frame, exclude: Collection[Any]) -> None:
        self.text, self.columns, self.exclude = text, Columns(frame), set(exclude)
        self.operands: dict[int, Variable | str] = {}  # By where they start. Numbers and `.` stay text.
        self.variables: list[Variable] = []
        self.places: dict[Any, int] = {}
        self.intercept, self.n_made = True, 0

    def formula(self) -> Formula:
        tree = self._tree()
        if _symbol(tree) != "~":
            raise term_error(self.text, "a formula needs a '~', as in 'y ~ x + z'.")
        response = self._response(tree.args[0]) if len(tree.args) == 2 else None
        for operand in self.operands.values():
            if isinstance(operand, Variable) and operand.function == "offset":
                self.exclude.update(operand.expression.columns)
        terms, offsets = [], []
        for places in sorted(self._sum(tree.args[-1], 0, 1), key=len):
            term = tuple(self.variables[place] for place in sorted(places))
            if response and len(term) == 1 and term[0][1:3] == (response.expression, None):
                raise term_error(term[0].name, "the response cannot also be a term.")
            if all(variable.function != "offset" for variable in term):
                terms.append(term)
            elif len(term) == 1:
                offsets.append(_stateless(term[0]))
            else:
                raise term_error(":".join(each.name for each in term), "an offset cannot interact.")
        if len(offsets) > MAX_NESTING:
            raise term_error(self.text, f"there are more than {MAX_NESTING} offsets.")
        offset = reduce(lambda *pair: Node("+", pair), offsets) if offsets else None
        return Formula(response, tuple(terms), self.intercept, offset)

    def _tree(self) -> Any:
        from formulaic.errors import FormulaParsingError
        from formulaic.parser.algos.tokens_to_ast import tokens_to_ast

        try:
            return tokens_to_ast(list(self._tokens(lex(self.text))), _operator_table())
        except FormulaParsingError:
            raise term_error(self.text, "an operator is misplaced, or has nothing on one side.") from None

    def _tokens(self, lexemes: Sequence[Lexeme]) -> Iterator[Any]:
        """A whole call is one token. formulaic's own tokenizer would hand calls to Python as they are."""
        from formulaic.parser.types import Token

        place, after_operand = 0, False
        waiting = [
            0
        ]  # Operators without a right side yet, by bracket. formulaic takes quadratic time on them.
        while place < len(lexemes):
            kind, value, start, _ = lexemes[place]
            stop = place + 1 if kind != "word" else _end_of_call(lexemes, place)
            if kind == "symbol" and value not in _OPERATORS:
                raise self._error_at(start, f"{value!r} is allowed only inside a function, such as I().")
            if after_operand and (kind != "symbol" or value == "("):
                problem = "an operator is missing. A name with spaces or brackets needs backticks."
                raise self._error_at(lexemes[place - 1].start, problem)
            if kind == "symbol":
                if after_operand and value in ("+", "-"):
                    waiting[-1] = 0
                waiting[-1] += value in ("~", "+", "-", "^", "**")
                waiting = [*waiting, 0] if value == "(" else waiting[:-1] if value == ")" else waiting
                if sum(waiting) > MAX_DEPTH:
                    raise self._error_at(start, f"operators nest more than {MAX_DEPTH} deep.")
                yield Token(value, kind="context" if value in "()" else "operator")
            else:
                self.operands[start] = self._operand(lexemes[place:stop])
                yield Token("operand", kind="name", source_start=start)
            place, after_operand = stop, kind != "symbol" or value == ")"

    def _error_at(self, start: int, problem: str) -> ValueError:
        return term_error(self.text[start:], problem)

    def _operand(self, lexemes: Sequence[Lexeme]) -> Variable | str:
        kind, value, start, stop = lexemes[0]
        if len(lexemes) > 1:
            return read_call(self.text[start : lexemes[-1].stop], lexemes, self.columns)
        if kind == "text":
            raise self._error_at(start, "names are quoted with backticks, as in `my column`.")
        if kind == "number" or (kind, value) == ("word", "."):
            return value
        if value not in self.columns.by_text:
            for name in self.columns.by_text:
                if len(name) > len(value) and self.text.startswith(name, start) and not name.isidentifier():
                    raise term_error(name, f"this name needs backticks: `{name}`.")
        return _plain(self.columns.find(value, self.text[start:stop]))

    def _response(self, tree: Any) -> Response:
        variable = None if _symbol(tree) else self.operands[tree.source_start]
        if not isinstance(variable, Variable) or variable.function not in (None, "C") or variable.options:
            raise term_error(
                self.text, "left of '~' goes one column, or a function such as log(y) or I(a - b)."
            )
        self.exclude.update(variable.expression.columns)
        return Response(variable.name, _stateless(variable), is_labels=variable.function == "C")

    def _sum(self, tree: Any, depth: int, sign: int) -> Terms:
        """`sign` says what a 0 or a 1 here means for the intercept. It is 0 inside a product."""
        if depth > MAX_DEPTH:
            raise term_error(self.text, f"operators nest more than {MAX_DEPTH} deep.")
        steps = []  # A long sum is a deep tree, so it is walked in a loop.
        while (symbol := _symbol(tree)) in ("+", "-") and len(tree.args) == 2:
            steps.append((1 if symbol == "+" else -1, tree.args[1]))
            tree = tree.args[0]
        terms: Terms = {}
        for direction, part in [(1, tree), *reversed(steps)]:
            while (symbol := _symbol(part)) in ("+", "-") and len(part.args) == 1:
                direction, part = direction if symbol == "+" else -direction, part.args[0]
            if symbol in ("+", "-"):
                found = self._sum(part, depth + 1, sign * direction)
            else:
                found = self._product(part, depth) if symbol else self._leaf(part, sign * direction)
            if direction > 0:
                terms |= found
            else:
                for term in found:
                    terms.pop(term, None)
        return terms

    def _leaf(self, token: Any, sign: int) -> Terms:
        operand = self.operands[token.source_start]
        if isinstance(operand, Variable):
            variables = [operand]
        elif operand == ".":
            variables = [_plain(name) for name in self.columns.frame.names if name not in self.exclude]
        elif operand in ("0", "1") and sign:
            self.intercept = (operand == "1") == (sign > 0)
            return {}
        else:
            problem = "a number is no term. Put arithmetic in I(), and such a column's name in backticks."
            raise self._error_at(token.source_start, problem)
        self._allow(len(variables))
        return {frozenset([self._place(variable)]): None for variable in variables}

    def _place(self, variable: Variable) -> int:
        """Two spellings of one variable share a place."""
        place = self.places.setdefault(variable[1:], len(self.variables))
        if place == len(self.variables):
            self.variables.append(variable)
        return place

    def _product(self, tree: Any, depth: int) -> Terms:
        symbol = _symbol(tree)
        if symbol == "~" or len(tree.args) != 2:
            raise term_error(self.text, f"{symbol!r} is misplaced.")
        left = self._sum(tree.args[0], depth + 1, 0)
        if symbol in ("^", "**"):
            return self._power(left, tree.args[1])
        right = self._sum(tree.args[1], depth + 1, 0)
        outer = [frozenset().union(*left)] if symbol == "/" else list(left)
        self._allow(len(outer) * len(right))
        crossed = self._joined(itertools.product(outer, right))
        return crossed if symbol == ":" else left | (right if symbol == "*" else {}) | crossed

    def _power(self, terms: Terms, exponent: Any) -> Terms:
        given = None if _symbol(exponent) else self.operands[exponent.source_start]
        if not (isinstance(given, str) and given.isdigit() and float(given) >= 1):
            raise term_error(self.text, "'^' takes a whole number. For arithmetic, write I(x^0.5).")
        if len(terms) == 1 and float(given) > 1:
            name = ":".join(self.variables[place].name for place in sorted(*terms))
            raise term_error(f"{name}^{given}", f"'^' crosses terms. For a power, write I({name}^{given}).")
        orders = range(2, int(min(float(given), len(terms))) + 1)
        for order in orders:
            self._allow(math.comb(len(terms), order))
        return terms | self._joined(
            group for order in orders for group in itertools.combinations(terms, order)
        )

    def _joined(self, groups: Iterable[Iterable[frozenset[int]]]) -> Terms:
        terms: Terms = {}
        for group in groups:
            if len(term := frozenset().union(*group)) > MAX_ORDER:
                raise term_error(self.text, f"an interaction has more than {MAX_ORDER} variables.")
            terms[term] = None
        return terms

    def _allow(self, n_terms: int) -> None:
        self.n_made += n_terms
        if self.n_made > MAX_TERMS:
            raise term_error(self.text, f"this expands to more than {MAX_TERMS:,} terms.")


def _symbol(tree: Any) -> str | None:
    return tree.operator.symbol if hasattr(tree, "operator") else None


def _end_of_call(lexemes: Sequence[Lexeme], name: int) -> int:
    """The place after the call that starts with this word, or after the word if it starts none."""
    depth = 0
    for place in range(name + 1, len(lexemes)):
        if lexemes[place].kind == "symbol":
            depth += (lexemes[place].value == "(") - (lexemes[place].value == ")")
        if depth <= 0:
            return place + (place > name + 1)
    return name + 1


def _stateless(variable: Variable) -> Node:
    if any(node.op in ("scale", "center") for node in variable.expression.walk()):
        raise term_error(variable.name, "scale() and center() cannot be in a response or an offset.")
    return variable.expression
