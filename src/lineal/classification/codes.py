"""Code books: a row per class and a column per binary problem, holding +1, -1, or 0 for a class left out."""

import math
from typing import Any

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing

CODES = ("sparse", "dense", "exhaustive")
MAX_EXHAUSTIVE = 16  # Classes: 32,767 problems.
_MAX_ENTRIES = 1_000_000_000
_LONGEST_SPARSE = 20  # Columns per class, unless more are asked for.


def one_vs_rest(n_classes: int) -> Array:
    code = 2 * np.eye(n_classes, dtype=np.int8) - 1
    return code[:, 1:] if n_classes == 2 else code


def one_vs_one(n_classes: int) -> Array:
    """Pairs in the order (0, 1), (0, 2), ...; the later class is the positive one."""
    _check_size(n_classes, math.comb(n_classes, 2))
    first, second = np.triu_indices(n_classes, 1)
    code, columns = np.zeros((n_classes, len(first)), np.int8), np.arange(len(first))
    code[first, columns], code[second, columns] = -1, 1
    return code


def exhaustive(n_classes: int) -> Array:
    """Every split of the classes in two."""
    if n_classes > MAX_EXHAUSTIVE:
        raise ValueError(
            f"code='exhaustive' doubles with each class and takes at most {MAX_EXHAUSTIVE}, but y has "
            f"{n_classes:,}. Use code='sparse' or 'dense'."
        )
    bits = (2 * np.arange(1, 2 ** (n_classes - 1)) >> np.arange(n_classes)[:, None]) & 1
    return (2 * bits - 1).astype(np.int8)


def dense(n_classes: int, length: int | None, random: np.random.Generator) -> Array:
    """Every class takes part in every problem."""
    length = length or _usual_length(n_classes)
    if length >= 2 ** (n_classes - 1) - 1:
        return exhaustive(n_classes)
    code = _spread_out(n_classes, n_classes, length, length, random)
    if not separation(code)[0]:
        raise ValueError(f"A code of length {length} is too short for {n_classes} classes. Raise code_size.")
    return code


def sparse(n_classes: int, length: int | None, random: np.random.Generator) -> Array:
    """As few classes per problem, from three up, as let `length` problems oppose every pair.

    The fewer classes a problem has, the likelier it is that a plane separates its sides.
    """
    if n_classes == 3 and (length or 3) >= 3:
        return np.hstack([one_vs_one(3), exhaustive(3)])[:, :length]
    pairs, limit = math.comb(n_classes, 2), length or _LONGEST_SPARSE * n_classes
    length = length or min(max(_usual_length(n_classes), math.ceil(pairs / 2)), limit)
    members = next((size for size in range(3, n_classes) if size * size // 4 * length >= pairs), n_classes)
    while members < n_classes:
        code = _spread_out(n_classes, members, length, limit, random)
        if separation(code)[0]:
            return code
        members += 1 + members // 8
    return dense(n_classes, length, random)


def given_code(matrix: Any, classes: Array) -> Array:
    """Check the user's own code book."""
    code, labels = np.asarray(matrix), classes.tolist()
    if code.ndim != 2 or len(code) != len(labels) or not code.size:
        raise ValueError(
            f"code must be one of {listing(CODES)}, or a matrix with a row for each of the {len(labels)} "
            f"classes and a column per problem; got {repr(matrix) if code.ndim == 0 else code.shape}."
        )
    if code.dtype.kind not in "fiu" or not np.isin(code, (-1, 0, 1)).all():
        raise ValueError("code must hold only +1, -1, and 0 for a class that is left out.")
    code = code.astype(np.int8)
    if (is_lopsided := (code.max(axis=0) < 1) | (code.min(axis=0) > -1)).any():
        raise ValueError(
            f"Each column of code needs a +1 and a -1, as 0 leaves a class out. These lack one: "
            f"{listing(np.flatnonzero(is_lopsided).tolist())}."
        )
    if unused := classes[~code.any(axis=1)].tolist():
        raise ValueError(f"code leaves {listing(unused)} out of every problem.")
    _, words, counts = np.unique(code, axis=0, return_inverse=True, return_counts=True)
    if twins := classes[counts[words.ravel()] > 1].tolist():
        raise ValueError(f"code cannot tell {listing(twins)} apart: their rows are equal.")
    return code


def separation(code: Array) -> tuple[int, int]:
    """The fewest problems that oppose two classes, and how many wrong answers Hamming decoding survives.

    A problem that left the true class out may answer anything, and that does not count as wrong.
    """
    positive, negative = (code > 0).astype(np.float32), (code < 0).astype(np.float32)
    opposed = np.dot(positive, negative.T)
    opposed += opposed.T
    np.fill_diagonal(opposed, np.inf)
    used = np.count_nonzero(code, axis=1)
    lead = (2 * opposed + used[:, None] - used).min()  # In votes, at worst; a wrong answer costs up to 4.
    return int(opposed.min()), max(0, math.ceil(lead / 4) - 1)


def _usual_length(n_classes: int) -> int:
    return math.ceil(10 * math.log2(n_classes))


def _check_size(n_classes: int, length: int) -> None:
    if n_classes * length > _MAX_ENTRIES:
        raise ValueError(
            f"{length:,} binary problems for {n_classes:,} classes are too many. Use one-vs-rest, or an "
            "output code with a smaller code_size."
        )


def _spread_out(n_classes: int, members: int, length: int, limit: int, random: np.random.Generator) -> Array:
    """Add columns that part the closest words: `length`, and up to `limit` while a pair is unopposed.

    Fewer come back if there are no more different ones.
    """
    _check_size(n_classes, length)
    distance = np.where(np.eye(n_classes), np.inf, 0.0)
    urgency = 1 - np.eye(n_classes)
    columns: dict[bytes, Array] = {}
    failures, least = 0, 0.0
    while failures < 200 and len(columns) < (length if least else limit):
        if failures < 30:  # With few classes the best column may be taken; more noise finds the next best.
            column = _greedy_column(urgency, members, random.lognormal(0, 0.03 * (1 + failures), n_classes))
        else:
            column, size = np.zeros(n_classes, np.int8), members
            if members < n_classes:
                size = int(random.integers(2, members + 1))
            column[random.permutation(n_classes)[:size]] = random.choice([-1, 1], size)
        positive, negative = np.flatnonzero(column > 0), np.flatnonzero(column < 0)
        key = (column * column[np.argmax(column != 0)]).tobytes()  # The same for a column's complement.
        if key in columns or not len(positive) or not len(negative):
            failures += 1
            continue
        columns[key], failures = column, 0
        for cells in ((positive[:, None], negative), (negative[:, None], positive)):
            distance[cells] += 1
            urgency[cells] *= 0.25
        if (lowest := distance.min()) > least:
            urgency, least = 4.0 * urgency, lowest
    return np.stack(list(columns.values()), axis=1)


def _greedy_column(urgency: Array, members: int, noise: Array) -> Array:
    """Classes join the two sides in turn, each time the one that gains most by being opposed to the other."""
    column = np.zeros(len(urgency), np.int8)
    pull = np.zeros((2, len(urgency)))  # Towards each side, from the members of the other.
    chosen = int((urgency.sum(axis=1) * noise).argmax())
    for turn in range(members):
        side = turn % 2
        column[chosen] = 1 - 2 * side
        pull[1 - side] += urgency[chosen] * noise
        pull[:, chosen] = -np.inf
        # When the sides will hold most classes, one that is not taken here ends up on the other side.
        rival = np.maximum(pull[side], 0) if 2 * members > len(urgency) else 0.0
        chosen = int((pull[1 - side] - rival).argmax())
    return column
