"""`lineal summary`."""

from typing import Any

import lineal
from lineal.cli import terminal
from lineal.cli.options import AllTerms, Json, ModelFile, Report
from lineal.cli.paths import check_outputs


def summary(
    model: ModelFile, report: Report = None, as_json: Json = False, all_terms: AllTerms = False
) -> None:
    """Print the coefficients and statistics of a saved model."""
    check_outputs([report], [model])
    loaded = lineal.load(model)
    found = loaded.summary()
    if as_json:
        terminal.show_json(summary_as_json(found))
    else:
        terminal.show(summary_as_text(found, all_terms))
    if report is not None:
        loaded.report(report)


def summary_as_text(summary: Any, all_terms: bool) -> str:
    return summary.to_text(None) if all_terms else summary.to_text()


def summary_as_json(summary: Any) -> dict[str, Any]:
    """`coefficients` maps each term to its estimate, and `terms` to its whole row of the table."""
    found = summary.to_dict()
    terms = found.pop("coefficients")
    estimates = {term: row["estimate"] for term, row in terms.items()}
    return {"model": found.pop("title"), "coefficients": estimates, "terms": terms, "summary": found}
