"""Reproduce "Abstention in Regression" beside its printed figures and beside our defaults."""

import warnings
from pathlib import Path

from benchmarks.common import make_parser
from benchmarks.dar import figures, tables


def main():
    parser = make_parser(__doc__)
    parts = ["hill", "sweep", "alpha", "tables"]
    parser.add_argument("--parts", nargs="+", default=parts, choices=parts)
    parser.add_argument("--repeats", type=int, default=1, help="the paper has 10 to 20")
    args = parser.parse_args()
    # The paper's targets are often out of reach, and its runs often answer no row.
    warnings.simplefilter("ignore")
    folder = Path(__file__).parents[1] / "results"
    folder.mkdir(exist_ok=True)
    runs = {
        "hill": lambda: figures.hill(folder),
        "sweep": lambda: figures.sweep(folder, args.repeats),
        "alpha": lambda: figures.convergence(folder, args.data),
        "tables": lambda: tables.tables(args.data, args.repeats),
    }
    for part in args.parts:
        runs[part]()


if __name__ == "__main__":
    main()
