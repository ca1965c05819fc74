"""Recompute the reference statistics in data/references, from real simulations."""

import argparse

from uqlib.report.references import STUDIES, compute_reference, save_reference


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"all, if none is named: {', '.join(STUDIES)}")
    parser.add_argument("--workers", type=int, help="processes; one per core by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(STUDIES):
        parser.error(f"unknown reference {min(unknown)!r}; choose from {', '.join(STUDIES)}")
    for name in arguments.names or STUDIES:
        grid, law, points = STUDIES[name]
        content = compute_reference(
            grid(), law(), points, workers=arguments.workers, engine="ensemble", progress=True
        )
        save_reference(name, content)
        for output, entry in content["outputs"].items():
            print(f"{name}, {output}: standard error {entry['standard_error']:.1e}", flush=True)


if __name__ == "__main__":
    main()
