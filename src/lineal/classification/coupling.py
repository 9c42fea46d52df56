"""From the probabilities of binary problems to those of the classes.

If the classes have probabilities p, a problem's positive side has r = p(+) / (p(+) + p(-)). Coupling
finds the p that sums to one and minimises the sum over problems of ((1 - r) p(+) - r p(-)) ** 2.
For pairs this is the second method of Wu, Lin and Weng.
"""

import numpy as np

from lineal.runtime.alignment import aligned
from lineal.runtime.arrays import Array
from lineal.runtime.elementwise import exp
from lineal.runtime.jit import kernel
from lineal.solvers.smooth.stacked_cholesky import solve_stack

_CACHED_ENTRIES = 50_000
_SMALLEST = 1e-15  # Below this, the solve's rounding is all that is left of a probability.


def coupled(code: Array, margins: Array) -> Array:
    """A row of class probabilities for each row of log odds."""
    size, count = code.shape
    # It settles what the problems leave open, which is much if they are fewer than the classes.
    ridge = 1e-11 if count >= size - 1 else 1e-4
    height, sides = size * (size + 1) // 2 + size + 2, np.array(code.T, np.int8, order="C")
    step = max(16, _CACHED_ENTRIES // height // 16 * 16)  # Whole SIMD vectors, with no scalar tail.
    result, memory = np.empty((len(margins), size)), aligned(height * min(step, len(margins)))
    for start in range(0, len(margins), step):
        part = margins[start : start + step]
        room = memory[: height * len(part)].reshape(height, -1)
        solution, scratch, packed = room[:size], room[size : size + 2], room[size + 2 :]
        solution.fill(1.0)
        _normal_equations(part, sides, ridge, np.empty(size, np.int64), scratch, packed)
        solve_stack(packed, solution)
        _make_positive(solution, scratch, result[start : start + step])
    return result


@kernel
def _normal_equations(
    margins: Array, sides: Array, ridge: float, members: Array, terms: Array, out: Array
) -> None:
    """Q + 1 @ 1.T, whose inverse times 1 is proportional to the minimiser of p @ Q @ p on sum(p) = 1."""
    count, size = len(margins), len(members)
    for entry in range(len(out)):
        for s in range(count):
            out[entry, s] = 1.0
    for k in range(size):
        for s in range(count):
            out[k * size - k * (k - 1) // 2, s] += ridge
    for problem in range(margins.shape[1]):
        for s in range(count):
            terms[1, s] = margins[s, problem]
        for s in range(count):  # What multiplies p on each side: 1 - r on the positive one, and -r.
            terms[1, s] = 1.0 / (1.0 + exp(terms[1, s]))
            terms[0, s] = terms[1, s] - 1.0
        n_members = 0
        for k in range(size):
            members[n_members] = k
            n_members += sides[problem, k] != 0
        for first in range(n_members):
            k = members[first]
            for second in range(first, n_members):
                place = np.uint64(k * size - k * (k + 1) // 2 + members[second])
                a, b = np.uint64(sides[problem, k] > 0), np.uint64(sides[problem, members[second]] > 0)
                for s in range(count):
                    out[place, s] += terms[a, s] * terms[b, s]


@kernel
def _make_positive(solution: Array, scratch: Array, out: Array) -> None:
    """Problems of several classes can conflict so much that some p is negative; pairs cannot.

    The worst one shows the size of the noise. Values are bent above zero on that scale, in the same order.
    """
    size, count = solution.shape
    noise, total = scratch[0], scratch[1]
    for s in range(count):
        noise[s] = total[s] = 0.0
    for k in range(size):
        for s in range(count):
            noise[s] = max(noise[s], -0.1 * solution[k, s])
    for k in range(size):
        for s in range(count):
            value = solution[k, s]
            solution[k, s] = max(0.5 * (value + np.sqrt(value * value + 4.0 * noise[s] ** 2)), _SMALLEST)
            total[s] += solution[k, s]
    for k in range(size):
        for s in range(count):
            solution[k, s] /= total[s]
    for s in range(count):
        for k in range(size):
            out[s, k] = solution[k, s]
