"""Write a synthetic table of motor insurance policies: `python examples/policies.py policies.csv`.

No row describes a real person. The effects that a fit should find are those in `log_odds`.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

REGIONS = {"east": 0.0, "north": -0.4, "south": 0.3, "west": 0.1}


def policies(n_rows: int = 5000, seed: int = 0) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    age = random.integers(18, 85, n_rows)
    power = random.lognormal(4.5, 0.35, n_rows).round()
    mileage = random.gamma(4, 3, n_rows).round(1)
    region = random.choice(list(REGIONS), n_rows)
    parking = random.choice(["garage", "street"], n_rows, p=[0.4, 0.6])
    log_odds = (
        -2.8
        - 0.04 * age
        + 0.012 * power
        + 0.09 * mileage
        + 0.6 * (parking == "street")
        + np.array([REGIONS[name] for name in region])
    )
    return pl.DataFrame(
        {
            "policy": [f"SYNTHETIC-{number:05}" for number in range(1, n_rows + 1)],
            "age": age,
            "power_kw": power.astype(int),
            "thousand_km": mileage,
            "region": region,
            "parking": parking,
            "claimed": np.where(random.logistic(size=n_rows) < log_odds, "yes", "no"),
        }
    )


if __name__ == "__main__":
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "policies.csv")
    path.parent.mkdir(parents=True, exist_ok=True)
    table = policies()
    table.write_csv(path)
    print(f"Wrote {len(table):,} synthetic insurance policies to {path}.")
