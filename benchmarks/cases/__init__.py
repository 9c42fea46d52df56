"""One module per topic. Each lists its cases in `CASES`."""
