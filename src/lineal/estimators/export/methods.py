"""The methods that take a fitted model out of Python. The work is done in `lineal.export`."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from lineal.export.refusal import refusing
from lineal.runtime.files import write_atomically

if TYPE_CHECKING:
    import onnx


class ExportMethods:
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one JSON file, without any training rows. `lineal.load` opens it.

        An existing file is replaced only by a complete one. See `docs/model-format.md` for the format.

        Examples
        --------
        >>> import lineal, pathlib, tempfile
        >>> model = lineal.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0, 2, 2, 4]})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(path := pathlib.Path(folder, "model.json"))
        ...     round(lineal.load(path).summary().r_squared, 6)
        0.9
        """
        from lineal.estimators.export.loading import restored
        from lineal.estimators.export.saving import predictor_of, record_of
        from lineal.export.model_file import SavedModel, write_model

        with refusing("saved"):
            write_model(path, SavedModel(predictor_of(self), record_of(self)), restored)

    def to_sql(
        self,
        table: str | Sequence[str],
        dialect: str = "duckdb",
        *,
        keep: str | Sequence[str] = (),
        original: bool = False,
    ) -> str:
        """A SELECT whose column `prediction` equals `predict`, followed by any `probability_<class>`.

        Parameters
        ----------
        table : str or tuple of str
            Such as "policies" or "sales.policies". A tuple gives the parts of a name that has dots.
        dialect : str, default="duckdb"
            "sqlite", "postgres", or any other that SQLGlot knows.
        keep : str or list of str, optional
            Columns to pass through, such as the table's key.
        original : bool, default=False
            For a response such as `log(y)`: give `predict_original`, in the units of y.

        Examples
        --------
        >>> import lineal, sqlite3
        >>> model = lineal.fit("y ~ plan", {"plan": ["free", "free", "paid"], "y": [1.0, 3.0, 7.0]})
        >>> database = sqlite3.connect(":memory:")
        >>> _ = database.execute("CREATE TABLE users AS SELECT 'Ada' AS name, 'paid' AS plan")
        >>> name, prediction = database.execute(model.to_sql("users", "sqlite", keep="name")).fetchone()
        >>> name, round(prediction, 9), database.close()
        ('Ada', 7.0, None)
        """
        from lineal.estimators.export.saving import predictor_of
        from lineal.export.sql import to_sql

        with refusing("written as SQL"):
            return to_sql(predictor_of(self), table, dialect, keep, original)

    def to_onnx(
        self, path: str | os.PathLike[str] | None = None, *, original: bool = False
    ) -> "onnx.ModelProto":
        """The model for any ONNX runtime, also written to `path` if given. It needs `lineal[onnx]`.

        The inputs are the columns by name, or `X` after a fit on an array. The outputs are `prediction`
        and any `probabilities`. Numbers are doubles. `original` is as in `to_sql`.

        Examples
        --------
        >>> import lineal
        >>> exported = lineal.LinearRegression().fit([[0], [1]], [1, 3]).to_onnx()
        >>> [each.name for each in (*exported.graph.input, *exported.graph.output)]
        ['X', 'prediction']
        """
        from lineal.estimators.export.saving import predictor_of
        from lineal.export.onnx_model import to_onnx

        with refusing("written as ONNX"):
            exported = to_onnx(predictor_of(self), original)
        if path is not None:
            write_atomically(path, exported.SerializeToString())
        return exported
