"""What each way of measuring curvature would cost on a problem, from its shape alone."""

import numpy as np

from lineal.design.base import Design
from lineal.penalties.penalty import Penalty
from lineal.solvers.curvature import Rung
from lineal.solvers.objective import Objective, is_diagonal

MAX_FACTORED = 8192  # The side of the largest matrix that is factorised: 512 MB, and seconds to do.
_MAX_CROSS = 100_000_000
_CALL_COST = 20_000  # Python's share of a pass.
_SAMPLE_STRIDE = 12


def exact_skip(design: Design, penalty: Penalty) -> int:
    """The widest factor's block is diagonal, and is eliminated if that saves much."""
    widest = next(iter(design.factor_widths), 0)
    return widest if widest >= 64 and penalty.tikhonov is None else 0


def can_factor(design: Design, skip: int, n_outputs: int = 1) -> bool:
    side = (design.n_columns - skip) * n_outputs
    return side <= MAX_FACTORED and side * design.n_columns <= _MAX_CROSS


def pass_cost(objective: Objective) -> float:
    return objective.source.n_rows * objective.row_cost + 8 * objective.size + _CALL_COST


def sample_size(objective: Objective) -> int:
    """Rows enough for a good Hessian and a good start, yet few beside all of them; else zero."""
    rows, design = objective.source.n_rows // _SAMPLE_STRIDE, objective.source.design
    if not design.is_dense and not design.factor_widths:
        return 0  # Most sparse columns are rare, and a sample knows nothing about them.
    return rows if rows >= max(2000, 20 * design.n_columns * objective.n_outputs**0.5) else 0


def rung(objective: Objective, rows: Objective, skip: int, coupled: bool = True) -> Rung:
    """`rows` is the objective itself, or a sample of it."""
    design, outputs = objective.source.design, objective.n_outputs
    coupled = coupled or outputs == 1
    grams, blocks = (max(1, outputs * (outputs - 1) // 2), 1) if coupled else (outputs, outputs)
    side = (design.n_columns - skip) * (outputs if coupled else 1)
    measuring = rows.source.n_rows * (
        rows.row_cost + grams * design.gram_cost(skip) * (0.6 if grams > 5 else 1)
    )
    factoring = blocks * (skip * side * (4 + side / 30) + side**2 * (8 + side / 60) + 2 * _CALL_COST)
    is_exact = rows is objective and coupled and is_diagonal(objective.source, skip)
    return Rung(rows, (measuring + factoring) / pass_cost(objective), is_exact, skip, coupled)


def diagonal_rung(objective: Objective) -> Rung:
    source = objective.source
    return rung(objective, objective, _diagonal_skip(source.design, source.n_rows), coupled=False)


def ladder(
    objective: Objective, penalty: Penalty, sample: Objective | None, full_only: bool = False
) -> list[Rung]:
    """The Hessians worth trying, cheapest first. With `full_only`, those that are one dense matrix."""
    design, outputs = objective.source.design, objective.n_outputs
    skip = 0 if full_only else exact_skip(design, penalty)
    rungs = []
    sample = sample if sample and _has_every_level(sample) else None
    if not full_only and design.n_columns > 1:
        rungs.append(diagonal_rung(objective))
    if (
        outputs > 1
        and not full_only
        and can_factor(design, skip)
        and outputs * design.n_columns * (design.n_columns - skip) <= _MAX_CROSS
    ):
        rungs.append(rung(objective, sample or objective, skip, coupled=False))
    skip = skip if outputs == 1 else 0
    if full_only or can_factor(design, skip, outputs):
        if sample:
            rungs.append(rung(objective, sample, skip))
        rungs.append(rung(objective, objective, skip))
        # Only a factorisation can find collinear columns, and so a fit without a penalty always has one.
        if penalty.tikhonov is None and penalty.kinks is None and not penalty.ridge[:-outputs].all():
            return rungs[-2:] if sample else rungs[-1:]
    while len(rungs) > 1 and rungs[1].cost < (4 if rungs[0].objective is sample else 16):
        del rungs[0]
    return rungs


def _has_every_level(sample: Objective) -> bool:
    """With rows enough to show its curvature."""
    if not (levels := sum(sample.source.design.factor_widths)):
        return True
    (counts,) = sample.source.reduce(lambda block: (block.design.rmatvec(np.ones(len(block.y))),))
    return bool(counts[:levels].min() >= 25)


def _diagonal_skip(design: Design, n_rows: int) -> int:
    """Keep narrow factors and numbers in full, where that is cheap, and only the diagonal of the rest."""
    skip = 0
    for width in design.factor_widths:
        skip += width
        side = design.n_columns - skip
        if side <= 64 and side * design.n_columns <= 10 * n_rows:
            return skip
    return design.n_columns - 1
