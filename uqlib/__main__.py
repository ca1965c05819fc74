"""The `uqlib` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import uqlib
lazy from uqlib.study.example import write_example  # so that --help answers at once
lazy from uqlib.study.exchange import export_design

INTERRUPTED = 130  # the shell's exit status after Ctrl-C: 128 plus the number of SIGINT


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="uqlib", description="Uncertainty studies of your grid and data.")
    parser.add_argument("--version", action="version", version=f"uqlib {uqlib.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    example = commands.add_parser("example", help="write an example study and its data")
    example.add_argument("folder", type=Path, nargs="?", default=".")

    case = commands.add_parser("case", help="list a case's devices and variables")
    case.add_argument(
        "case", help="an ANDES xlsx or json file, a PSS/E raw file, or a case shipped with ANDES"
    )
    case.add_argument("--dynamics", metavar="DYR", help="the dyr file of a PSS/E case")
    case.add_argument("--model", help="show one model, such as PV or GENROU, in full")

    run = commands.add_parser("run", help="run a study, or go on with one, and write its report")
    run.add_argument("study", type=Path)
    run.add_argument("--runs", type=Path, metavar="FOLDER", help="use another simulator's results")
    run.add_argument("--no-report", action="store_true", help="write only the tables")

    design = commands.add_parser("design", help="list as CSV the runs to make in another simulator")
    design.add_argument("study", type=Path)
    design.add_argument("folder", type=Path, help="where design.csv goes, and later the results")
    return parser


def _run_command(arguments: argparse.Namespace) -> str:
    if arguments.command == "example":
        return f"Wrote {write_example(arguments.folder)} and its data. Next: uqlib run with that file."
    if arguments.command == "design":
        target = export_design(arguments.study, arguments.folder)
        return f"Wrote {target}. Save each run beside it under the name listed, then use uqlib run --runs."
    if arguments.command == "case":
        case = uqlib.describe_case(arguments.case, arguments.dynamics)
        if not arguments.model:
            return str(case)
        return f"{case[arguments.model].to_string()}\n\n{case.variables(arguments.model).to_string()}"
    findings = uqlib.run_study(arguments.study, runs=arguments.runs, report=not arguments.no_report)
    return f"\n{findings}\n\nWrote {findings.folder if arguments.no_report else findings.report}"


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        answer = _run_command(_parser().parse_args(arguments))
    except (ValueError, OSError) as error:
        print(f"uqlib: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nuqlib: interrupted. The same command goes on from the stored runs.", file=sys.stderr)
        return INTERRUPTED
    encoding = sys.stdout.encoding or "utf-8"  # a pipe on Windows may lack a name's letters
    print(answer.encode(encoding, "backslashreplace").decode(encoding))
    return 0


if __name__ == "__main__":
    sys.exit(main())
