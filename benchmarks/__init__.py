"""Speed and memory beside the peers, at equal accuracy. Run `python -m benchmarks --help`."""
