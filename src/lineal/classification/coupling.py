"""From the probabilities of binary problems to those of the classes.

If the classes have probabilities p, a problem's positive side has r = p(+) / (p(+) + p(-)). Coupling
finds the p that sums to one and minimises the sum over problems of ((1 - r) p(+) - r p(-)) ** 2.
For pairs this is the second method of Wu, Lin and Weng.
"""

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.elementwise import exp
from lineal.runtime.jit import kernel
from lineal.solvers.smooth.stacked_cholesky import solve_stack

_CACHED_ENTRIES = 50_000
_SMALLEST = 1e-15  # Below this, the solve's rounding is all that is left of a probability.


class Coupling:
    def __init__(self, code: Array) -> None:
        self._n_classes, count = code.shape
        problems, members = np.nonzero(code.T)
        self._members = (
            np.searchsorted(problems, np.arange(count + 1)),
            members.copy(),
            code[members, problems],
        )
        # It settles what the problems leave open, which is much if they are fewer than the classes.
        self._ridge = 1e-11 if count >= self._n_classes - 1 else 1e-4

    def __call__(self, margins: Array) -> Array:
        """A row of class probabilities for each row of log odds."""
        size, n_pairs = self._n_classes, self._n_classes * (self._n_classes + 1) // 2
        result = np.empty((len(margins), size))
        step = max(16, _CACHED_ENTRIES // n_pairs // 16 * 16)  # Whole SIMD vectors, with no scalar tail.
        memory = np.empty(n_pairs * min(step, len(margins)))
        for start in range(0, len(margins), step):
            part = margins[start : start + step]
            packed = memory[: n_pairs * len(part)].reshape(n_pairs, -1)
            solution, scratch = np.ones((size, len(part))), np.empty((2, len(part)))
            _normal_equations(part, *self._members, size, self._ridge, scratch, packed)
            solve_stack(packed, solution)
            _make_positive(solution, scratch, result[start : start + step])
        return result


@kernel
def _normal_equations(
    margins: Array,
    starts: Array,
    members: Array,
    sides: Array,
    size: int,
    ridge: float,
    terms: Array,
    out: Array,
) -> None:
    """Q + 1 @ 1.T, whose inverse times 1 is proportional to the minimiser of p @ Q @ p on sum(p) = 1."""
    count = len(margins)
    for entry in range(len(out)):
        for s in range(count):
            out[entry, s] = 1.0
    for k in range(size):
        for s in range(count):
            out[k * size - k * (k - 1) // 2, s] += ridge
    negative, positive = terms[0], terms[1]  # What multiplies p on each side: -r, and 1 - r.
    for problem in range(margins.shape[1]):
        for s in range(count):
            positive[s] = margins[s, problem]
        for s in range(count):
            positive[s] = 1.0 / (1.0 + exp(positive[s]))
            negative[s] = positive[s] - 1.0
        for first in range(starts[problem], starts[problem + 1]):
            k, a = members[first], terms[(sides[first] + 1) // 2]
            for second in range(first, starts[problem + 1]):
                target, b = (
                    out[k * size - k * (k + 1) // 2 + members[second]],
                    terms[(sides[second] + 1) // 2],
                )
                for s in range(count):
                    target[s] += a[s] * b[s]


@kernel
def _make_positive(solution: Array, scratch: Array, out: Array) -> None:
    """Problems of several classes can conflict so much that some p is negative; pairs cannot.

    The worst one shows the size of the noise. Values are bent above zero on that scale, in the same order.
    """
    size, count = solution.shape
    noise, total = scratch[0], scratch[1]
    noise[:], total[:] = 0.0, 0.0
    for k in range(size):
        for s in range(count):
            noise[s] = max(noise[s], -0.1 * solution[k, s])
    for k in range(size):
        for s in range(count):
            value = solution[k, s]
            solution[k, s] = max(0.5 * (value + np.sqrt(value * value + 4.0 * noise[s] ** 2)), _SMALLEST)
            total[s] += solution[k, s]
    for s in range(count):
        for k in range(size):
            out[s, k] = solution[k, s] / total[s]
