"""`lineal summary`."""

from typing import Any


def summary_as_json(summary: Any) -> dict[str, Any]:
    """`coefficients` maps each term to its estimate, and `terms` to its whole row of the table."""
    found = summary.to_dict()
    terms = found.pop("coefficients")
    estimates = {term: row["estimate"] for term, row in terms.items()}
    return {"model": found.pop("title"), "coefficients": estimates, "terms": terms, "summary": found}
