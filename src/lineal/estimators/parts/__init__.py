"""The estimators on rows that come in parts: files, lazy frames and Dask collections."""
