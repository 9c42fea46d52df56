"""How hard to try, and by which method."""

from dataclasses import dataclass
from typing import Any

DEFAULT_TOL = 1e-5


@dataclass(frozen=True)
class Settings:
    solver: str = "auto"  # Or "gd", "sgd", "normal", "qr".
    tol: float = DEFAULT_TOL
    max_iter: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    random: Any = None  # A seed for `numpy.random.default_rng`.

    @property
    def is_descent(self) -> bool:
        return self.solver in ("gd", "sgd")

    @property
    def iteration_limit(self) -> int:
        return {"gd": 100_000, "sgd": 5_000}.get(self.solver, 200) if self.max_iter is None else self.max_iter
