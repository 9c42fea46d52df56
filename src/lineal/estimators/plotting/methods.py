"""`plot` and `report`, which every estimator has. Matplotlib is imported only when they are called."""

import os
from typing import Any

import numpy as np

from lineal.runtime.files import write_atomically


class PlotMethods:
    """A model keeps no rows, so a plot that needs them takes them as `fit` did.

    That is a data frame for a model from `lineal.fit`, and else `X, y`, with any `sample_weight`,
    `offset` and `exposure`.
    """

    def plot(
        self, kind: str = "coefficients", X: Any = None, y: Any = None, *, ax: Any = None, **options: Any
    ) -> Any:
        """Draw one plot, and return its Matplotlib axes. See `docs/plots.md`.

        Parameters
        ----------
        kind : str, default="coefficients"
            Of the model: "coefficients", "effect", "effects", "path", "cv", "loss", "code".
            Of a regression: "predicted", "residuals", "qq", "scale_location", "leverage", "diagnostics".
            Of a classifier: "roc", "precision_recall", "calibration", "confusion", "regions", "projection".
            "effects" and "diagnostics" have several panels, and return an array of axes.
        X, y
            The rows to show.
        ax : Axes or array of them, optional
            Where to draw; by default, in a new figure of pyplot's.
        **options
            Those of the kind, such as `column="age"` for "effect".

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> from lineal import LogisticRegression
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> ax = LogisticRegression().fit(X, y).plot("roc", X, y, ax=Figure().add_subplot())
        >>> ax.get_title("left")
        'ROC curve: yes'
        """
        from lineal.estimators.plotting.kinds import draw

        return draw(self, kind, X, y, ax, options)

    def report(
        self,
        path: str | os.PathLike[str],
        X: Any = None,
        y: Any = None,
        *,
        title: str | None = None,
        summary: Any = None,
        held_out: Any = None,
        **rows: Any,
    ) -> None:
        """Write one self-contained HTML page, with the measures, plots and tables that suit the model.

        Parameters
        ----------
        X, y, **rows
            Rows to judge the model on, best held out of its training. Without them, the page has only
            what the model knows of itself.
        title : str, optional
        summary : Summary, optional
            Whose estimates and intervals to show. A model from `lineal.fit` has its own.
        held_out : (Truth, Predictions, str), optional
            Cross-validated predictions for X and what to call them, as the command line has. They are
            judged in place of the model's own.

        Examples
        --------
        >>> import lineal, pandas, pathlib, tempfile
        >>> data = pandas.DataFrame({"x": [0, 1, 2, 3], "y": [0, 2, 2, 4]})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "model.html")
        ...     lineal.fit("y ~ x", data).report(path, data)
        ...     "<h1>Linear regression</h1>" in path.read_text("utf-8")
        True
        """
        from lineal.estimators.plotting.report import compose
        from lineal.estimators.plotting.subject import Subject

        if not isinstance(path, str | os.PathLike):
            raise ValueError("report takes the path first, then the rows: report('model.html', holdout).")
        write_atomically(path, compose(Subject(self, X, y, given=summary, held_out=held_out, **rows), title))


def plot_path(path: Any, names: Any = None, *, output: int = 0, ax: Any = None) -> Any:
    """Draw what `glm_path`, `lasso_path` or `enet_path` returned, and return the Matplotlib axes.

    Parameters
    ----------
    names : list of str, optional
        Of the coefficients. The result of `glm_path` has its own.
    output : int, default=0
        The number of the class or target, if there are several.
    ax : Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from lineal import lasso_path
    >>> ax = plot_path(lasso_path([[-1], [1]], [-2, 2]), ["dose"], ax=Figure().add_subplot())
    >>> ax.get_legend().get_texts()[0].get_text()
    'dose'
    """
    from lineal.plots import coefficients, style

    if not isinstance(path, tuple) or len(path) < 2 or np.shape(path[1])[-1:] != np.shape(path[0]):
        raise ValueError("path must be the whole result of glm_path, lasso_path or enet_path.")
    by_output = np.reshape(path[1], (-1, *np.shape(path[1])[-2:]))
    if output not in range(len(by_output)):
        raise ValueError(f"output must be a number from 0 to {len(by_output) - 1}; got {output!r}.")
    coefs = by_output[output]
    names = getattr(path, "names", [f"x{index}" for index in range(len(coefs))]) if names is None else names
    if len(names) != len(coefs):
        raise ValueError(f"The path has {len(coefs)} coefficients, and names has {len(names)}.")
    with style.new_axes(ax) as (axes,):
        return coefficients.path(axes, np.asarray(path[0]), coefs, list(names))
