"""Fitted models outside Python: files, SQL and ONNX. Nothing here needs scikit-learn."""
