"""From a formula and a frame to a printed table of estimates and standard errors, on public data."""

from typing import Any

import numpy as np

from benchmarks.harness import Case, Setting

PRICING = (
    "ClaimNb ~ bs(DrivAge, df=5) + Area + VehBrand + Region + VehGas * VehPower + VehAge + BonusMalus"
    " + LogDensity"
)
DELAYS = "arr_delay ~ dep_delay + distance + origin"


def printed(table: Any, term: str, columns: list[str], text: Any = None) -> list[float]:
    """Render the whole summary, and answer with one term's estimate and standard error."""
    str(table if text is None else text)
    return table.loc[term, columns].astype(float).tolist()


def ours(summary: Any, term: str) -> list[float]:
    return printed(summary.coefficients, term, ["estimate", "std_error"], summary)


def _pricing(setting: Setting, robust: bool) -> Case:
    data = setting.table("freMTPL2freq")
    data["LogDensity"] = np.log(data["Density"])
    for name in ("Area", "VehBrand", "Region", "VehGas"):
        data[name] = data[name].astype("category")

    def with_lineal() -> list[float]:
        import lineal

        model = lineal.fit(PRICING, data, family="poisson", exposure="Exposure")
        return ours(model.summary(data, cov="HC0") if robust else model.summary(), "BonusMalus")

    def glum(tolerance: float) -> list[float]:
        from glum import GeneralizedLinearRegressor

        offset = np.log(data["Exposure"].to_numpy())
        model = GeneralizedLinearRegressor(
            family="poisson", alpha=0, formula=PRICING, drop_first=True, gradient_tol=tolerance
        ).fit(data, offset=offset)
        table = model.coef_table(data, data["ClaimNb"], offset=offset, robust=robust, dispersion=1.0)
        estimate, error = printed(table, "BonusMalus", ["coef", "se"])
        return [estimate, error * np.sqrt(1 - len(table) / len(data))]  # It always corrects as HC1 does.

    def statsmodels(tolerance: float) -> list[float]:
        import statsmodels.api as sm

        model = sm.GLM.from_formula(PRICING, data, family=sm.families.Poisson(), exposure=data["Exposure"])
        result = model.fit(tol=tolerance, cov_type="HC0" if robust else "nonrobust")
        str(result.summary())
        return [result.params["BonusMalus"], result.bse["BonusMalus"]]

    return Case(
        np.abs, with_lineal, {"glum": glum, "statsmodels": statsmodels}, accuracy=1e-4, two_sided=True
    )


def pricing_summary(setting: Setting) -> Case:
    """678,013 policies: Poisson with exposure, four factors, a spline and an interaction."""
    return _pricing(setting, robust=False)


def pricing_robust_summary(setting: Setting) -> Case:
    return _pricing(setting, robust=True)


def _delays(setting: Setting, cluster: str | None) -> Case:
    data = setting.table("flights")[
        ["arr_delay", "dep_delay", "distance", "origin", "tailnum", "dest"]
    ].dropna()

    def with_lineal() -> list[float]:
        import lineal

        model = lineal.fit(f"{DELAYS} + tailnum", data)
        return ours(model.summary(data, cluster=cluster) if cluster else model.summary(), "dep_delay")

    def pyfixest(tolerance: float) -> list[float]:
        from pyfixest import MapDemeaner, feols

        result = feols(
            f"{DELAYS} | tailnum",
            data,
            vcov={"CRV1": cluster} if cluster else "iid",
            fixef_rm="none",
            demeaner=MapDemeaner(fixef_tol=min(tolerance, 1e-2)),
        )
        return printed(result.tidy(), "dep_delay", ["Estimate", "Std. Error"])

    return Case(np.abs, with_lineal, {"pyfixest": pyfixest}, accuracy=1e-4, two_sided=True)


def flights_summary(setting: Setting) -> Case:
    """327,346 flights and 4,037 aircraft. pyfixest absorbs those, and gives them no estimates or errors."""
    return _delays(setting, cluster=None)


def flights_clustered_summary(setting: Setting) -> Case:
    return _delays(setting, cluster="dest")


CASES = [pricing_summary, pricing_robust_summary, flights_summary, flights_clustered_summary]
