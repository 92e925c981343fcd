"""Run the benchmarks: python benchmarks/run.py [CASE ...]. docs/performance.md has the method."""

import argparse
import os
import platform

import backends
import cluster
import merged
import minima
import quality
import shapes
import spectra
import speed
import tags

CASES = {
    **speed.CASES,
    **shapes.CASES,
    **backends.CASES,
    **merged.CASES,
    **spectra.CASES,
    **quality.CASES,
    **minima.CASES,
    **tags.CASES,
    **cluster.CASES,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; default all")
    parser.add_argument("--repeats", type=int, default=3, help="turns for each contestant; default 3")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"unknown cases {sorted(unknown)}: choose from {', '.join(CASES)}")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for name in options.cases or CASES:
        print(f"\n## {name}", flush=True)
        try:
            CASES[name](options)
        except (ImportError, OSError) as error:  # a data set or an optional peer is missing
            print(f"skipped: {error}")


if __name__ == "__main__":
    main()
