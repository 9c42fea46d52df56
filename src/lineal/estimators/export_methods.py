"""The methods that take a fitted model out of Python. The work is done in `lineal.export`."""


class ExportMethods:
    pass
