"""The methods that take a fitted model out of Python. The work is done in `lineal.export`."""

import os


class ExportMethods:
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one JSON file, without any training rows. `lineal.load` opens it.

        An existing file is replaced only by a complete one. See `docs/deployment.md` for the format.

        Examples
        --------
        >>> import lineal, pathlib, tempfile
        >>> model = lineal.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [0, 2, 2, 4]})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(path := pathlib.Path(folder, "model.json"))
        ...     round(lineal.load(path).summary().r_squared, 6)
        0.9
        """
        from lineal.estimators.loading import restored
        from lineal.estimators.saving import predictor_of, record_of
        from lineal.export.model_file import SavedModel, write_model
        from lineal.export.refusal import refusing

        with refusing("saved"):
            write_model(path, SavedModel(predictor_of(self), record_of(self)), restored)
