"""A prediction as one SELECT, built as a tree and spelt by SQLGlot, so that names and levels stay text."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlglot import Dialect, exp

from lineal.export.graph.outputs import outputs_of
from lineal.export.graph.values import Value, in_order
from lineal.export.predictors import Predictor
from lineal.export.refusal import Unsupported, refusing
from lineal.export.sql_values import Speller, identifier, operands

MAX_COLUMNS = 1600  # Of one step. PostgreSQL allows 1,664, and SQLite 2,000.
_MAX_HEIGHT = 8  # Of an expression. SQLite's parser has a stack of 100 tokens.
_SOURCE = "source"


def to_sql(
    predictor: Predictor,
    table: str | Sequence[str],
    dialect: str = "duckdb",
    keep: str | Sequence[str] = (),
    original: bool = False,
) -> str:
    """See the estimators' `to_sql`."""
    language = Dialect.get_or_raise(str(dialect).lower().replace("postgresql", "postgres"))
    parts = table.split(".") if isinstance(table, str) else list(table)
    if not 1 <= len(parts) <= 3 or not all(isinstance(part, str) and part for part in parts):
        raise ValueError(f"table must be a name, such as 'policies' or 'sales.policies'; got {table!r}.")
    kept = [keep] if isinstance(keep, str) else list(keep)
    with refusing("written as SQL"):
        results = _named_results(predictor, original)
        for clash in results.keys() & kept:
            raise ValueError(f"keep names {clash!r}, which is a column of the result already.")
        query = _Query(results, kept, parts, type(language).__name__.lower())
        return query.tree().sql(language, pretty=True, copy=False)


def _named_results(predictor: Predictor, original: bool) -> dict[str, Value]:
    predictions, probabilities, _ = outputs_of(predictor, original)
    names = [f"prediction_{k}" for k in range(len(predictions))] if len(predictions) > 1 else ["prediction"]
    if probabilities and predictor.classes is not None:
        names += [f"probability_{label}" for label in predictor.classes.tolist()]
    return dict(zip(names, [*predictions, *probabilities], strict=True))


class _Query:
    """A value that is used twice gets a column of its own, in the step after those that it needs."""

    def __init__(self, results: dict[str, Value], kept: list[str], table: list[str], dialect: str) -> None:
        self.results, self.table, self.dialect = results, table, dialect
        self.kept = {Value("kept", data=name): name for name in kept}
        self.prefix = "step" if not table[-1].lower().startswith("step") else "part"
        self.steps: dict[Value, int] = dict.fromkeys(self.kept, 1)
        self.last_use: dict[Value, float] = dict.fromkeys(self.kept, math.inf)
        self._schedule()
        self.names = {node: f"v{index + 1}" for index, node in enumerate(self.steps)}

    def _schedule(self) -> None:
        order = in_order(self.results.values())
        uses = Counter([*self.results.values(), *(each for node in order for each in operands(node))])
        height: dict[Value, int] = {}
        needs: dict[Value, set[Value]] = {}  # The columns that a value's own expression reads.
        for node in order:
            inline = [each for each in operands(node) if each not in self.steps]
            height[node] = 1 + max((height[each] for each in inline), default=0)
            needs[node] = {each for each in operands(node) if each in self.steps}
            needs[node].update(*(needs[each] for each in inline))
            is_shared = (uses[node] > 1 or height[node] >= _MAX_HEIGHT) and Speller.is_number(node)
            if is_shared or node.op in ("number", "text"):
                self.steps[node] = step = 1 + max((self.steps[each] for each in needs[node]), default=0)
                for each in needs[node]:
                    self.last_use[each] = max(self.last_use.get(each, 0), step)
        for node in self.results.values():
            self.last_use.update(dict.fromkeys([node] if node in self.steps else needs[node], math.inf))

    def tree(self) -> exp.Select:
        names = dict(zip(("this", "db", "catalog"), map(identifier, reversed(self.table)), strict=False))
        source: Any = exp.Table(**names, alias=exp.TableAlias(this=identifier(_SOURCE)))
        speller, steps = Speller(self.dialect, _SOURCE, self.names), []
        for step in range(1, max(self.steps.values(), default=0) + 1):
            columns = [
                speller.spell(node) if born < step else speller.define(node).as_(self.names[node], copy=False)
                for node, born in self.steps.items()
                if born <= step < self.last_use[node]
            ]
            name = f"{self.prefix}{step}"
            steps.append((name, self._fenced(_select(columns, source))))
            source = exp.table_(name)
        named = {name: node for node, name in self.kept.items()} | self.results
        query = _select(
            [exp.alias_(speller.result(n), identifier(k), copy=False) for k, n in named.items()], source
        )
        for name, select in steps:
            query.with_(name, as_=select, copy=False)
        return query

    def _fenced(self, select: exp.Select) -> exp.Select:
        """These two would paste each column's expression into every use, which grows exponentially."""
        if self.dialect == "sqlite":
            select.limit(-1, copy=False)
        return select.offset(0, copy=False) if self.dialect in ("postgres", "sqlite") else select


def _select(columns: list[Any], source: Any) -> exp.Select:
    if len(columns) > MAX_COLUMNS:
        raise Unsupported(f"it needs {len(columns):,} columns at once, and the limit is {MAX_COLUMNS:,}")
    return exp.Select(expressions=columns).from_(source, copy=False)
