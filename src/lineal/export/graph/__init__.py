"""A prediction as arithmetic on one row: worked out once here, and then spelt in SQL or ONNX."""
