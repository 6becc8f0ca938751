"""Run one benchmark: `python -m benchmarks NAME [DATA] [options]`."""

import argparse
import sys
from importlib import import_module

# Each module has a `main()`, which reads the rest of the command line.
BENCHMARKS = {
    "quick": "quick",
    "timing": "timing.run",
    "release": "release",
    "tables": "batch.tables",
    "intervals": "batch.intervals",
    "tolerances": "batch.tolerances",
    "ordered": "batch.ordered",
    "batch-quality": "batch.quality",
    "batch-targets": "batch.targets",
    "batch-promises": "batch.promises",
    "batch-flag": "batch.flag",
    "batch-ablation": "batch.ablation",
    "batch-loss": "batch.loss",
    "batch-speed": "batch.speed",
    "batch-paper": "batch.paper",
    "selective": "batch.selective",
    "certificate": "batch.certificate",
    "monitor": "batch.monitor",
    "stream-real": "stream.real",
    "stream-regressors": "stream.regressors",
    "stream-rejectors": "stream.rejectors",
    "stream-targets": "stream.targets",
    "stream-ablation": "stream.ablation",
    "stream-release": "stream.release",
    "stream-speed": "stream.speed",
    "stream-paper": "stream.paper",
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("name", choices=BENCHMARKS, help="add --help for its own arguments")
    name = parser.parse_args(sys.argv[1:2] or ["--help"]).name
    sys.argv[:2] = [f"{parser.prog} {name}"]
    import_module(f"benchmarks.{BENCHMARKS[name]}").main()


if __name__ == "__main__":
    main()
