"""The parts of a model file, as `docs/deployment.md` specifies them."""
