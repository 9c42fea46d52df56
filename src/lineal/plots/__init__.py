"""Drawing with Matplotlib, from plain arrays. Nothing here knows an estimator."""
