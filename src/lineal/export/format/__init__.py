"""The parts of a model file, as `docs/model-format.md` specifies them."""
