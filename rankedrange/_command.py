"""The `rankedrange` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from . import __version__

# As `_paper` names them. It is too slow to import for a help text.
EXPERIMENTS = ("table1", "table2", "table3", "figure1", "synthetic")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "rankedrange", description="Learning by minimising the sum of ranked range."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="fit and verify a few models, with no download")
    reproduce = commands.add_parser("reproduce", help="run the paper's experiments")
    reproduce.add_argument("experiment", choices=(*EXPERIMENTS, "all"))
    reproduce.add_argument(
        "--out", type=Path, default=Path("results"), metavar="DIR", help="default: results"
    )
    reproduce.add_argument(
        "--jobs", type=int, default=-1, metavar="N", help="processes; default -1, one for each core"
    )
    reproduce.add_argument(
        "--seed", type=int, default=0, help="for splits, label noise and solvers; default 0"
    )
    reproduce.add_argument(
        "--quick", action="store_true", help="few rows, splits and settings: a check, not a result"
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    try:
        if arguments.command == "demo":
            from ._demo import demo

            demo()
            return 0
        if arguments.jobs == 0 or arguments.seed < 0:
            parser.error("--jobs must not be 0, and --seed must not be negative")
        from ._paper import Settings, reproduce

        names = EXPERIMENTS if arguments.experiment == "all" else [arguments.experiment]
        reproduce(names, arguments.out, Settings(arguments.seed, arguments.quick), arguments.jobs)
    except (ImportError, OSError, ValueError) as error:
        print(f"rankedrange: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        resume = " Finished cells are kept: run the same command to go on."
        print("\nrankedrange: interrupted." + resume * (arguments.command == "reproduce"), file=sys.stderr)
        return 130
    return 0
