"""The `cvxprop` command: its arguments. The work is in `commands`, imported only when needed."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from cvxprop import __version__
from cvxprop.support.errors import InputError, SolveError

METHODS = (
    "auto",
    "local-global",
    "harmonic",
    "poisson",
    "propagation",
    "sgt",
    "lead",
    "directed-text",
)
LOSSES = ("huber", "abs", "square")

_EXAMPLES = """\
examples:
  cvxprop label patients.csv --target diagnosis --method auto -o filled.csv
  cvxprop label houses.csv --target price --numeric
  cvxprop label reviews.xlsx --target topic --text body
  cvxprop label people.csv --target team --edges mail.txt --id name --directed
  cvxprop verify patients.csv --target diagnosis --method harmonic
  cvxprop demo

A blank, ? or NA is an unknown label. The exit status is 0 for success, 1 for a
verification that is not ok or a solve that failed, and 2 for a mistake in the input."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = _parser().parse_args(arguments)
    if getattr(options, "numeric", False):
        options = _parser(method="harmonic").parse_args(arguments)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # a console may lack the user's letters
    try:
        from cvxprop import commands

        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _complain("warning", message)
            return 0 if getattr(commands, options.command)(options) else 1
    except BrokenPipeError:
        return 1
    except (InputError, ImportError, OSError, MemoryError) as error:
        _complain("error", str(error) or "there is not enough memory.")
        return 2
    except SolveError as error:
        _complain("error", error)
        return 1
    except KeyboardInterrupt:
        _complain("interrupted", "nothing was written.")
        return 130


def _complain(kind: str, message: Any) -> None:
    print(f"cvxprop: {kind}: {message}", file=sys.stderr)


def _parser(method: str = "local-global") -> argparse.ArgumentParser:
    style: dict[str, Any] = {
        "epilog": _EXAMPLES,
        "formatter_class": argparse.RawDescriptionHelpFormatter,
    }
    parser = argparse.ArgumentParser("cvxprop", description="Label propagation on graphs.", **style)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=purpose, description=purpose, allow_abbrev=False, **style
        )

    label = command("label", "fill in a table's missing labels")
    label.add_argument(
        "-o", "--output", metavar="OUT", help="csv, tsv, xlsx or parquet (default: NAME.labeled.*)"
    )
    label.add_argument(
        "--details",
        action="store_true",
        help="add columns on doubted labels and what to label next",
    )
    label.add_argument(
        "--coverage",
        metavar="SHARE",
        type=float,
        help="add a set of classes that holds each row's own with this probability, such as 0.9",
    )
    verify = command("verify", "check the fast solver against CVXPY on a table")
    verify.add_argument(
        "--rows", type=int, default=1000, help="subsample to this many (default: 1000)"
    )
    command("demo", "label handwritten digits, and verify the answer")
    for each in (label, verify):
        _add_problem_arguments(each, method)
        _add_file_arguments(each)
    return parser


def _add_problem_arguments(parser: argparse.ArgumentParser, method: str) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="CSV, TSV, xlsx, Parquet, ARFF, svmlight, GML or GraphML"
    )
    add = parser.add_argument_group("the labels").add_argument
    add("--target", metavar="COLUMN", required=True, help="the column that holds them")
    add("--numeric", action="store_true", help="they are amounts, and not classes")
    add(
        "--unlabeled",
        metavar="VALUE",
        help="one more value that means unknown, or 'none' if -1 is a class",
    )
    add("--label-case", choices=("merge", "keep"), help="for labels that differ only by case")
    add = parser.add_argument_group("the method").add_argument
    add(
        "--method",
        choices=METHODS,
        default=method,
        help="auto blends several, and is the safe choice "
        "(default: local-global, or harmonic with --numeric)",
    )
    add(
        "--alpha",
        type=float,
        help="how far local-global spreads, below 1 (default: cross-validated)",
    )
    add("--loss", choices=LOSSES, help="the edge loss of --method propagation (default: huber)")
    add("--neighbors", metavar="K", type=int, help="links per row (default: the method's own)")
    add(
        "--learn-scales",
        action="store_true",
        help="learn from the labels how much each column counts",
    )
    add("--ignore", metavar="COLUMN", action="append", default=[], help="leave a column out")
    add("--text", metavar="COLUMN", help="compare the rows by the documents in this column")
    add = parser.add_argument_group("a network").add_argument
    add("--edges", metavar="FILE", help="link the rows by an edge list or another network file")
    add("--edges-encoding", metavar="ENCODING", help="as --encoding, for that file")
    add("--edges-source", metavar="COLUMN", help="an edge list's first nodes: a name or a number")
    add("--edges-target", metavar="COLUMN", help="its second nodes")
    add("--first-node", choices=("0", "1"), help="what the table calls a matrix's first row")
    add("--weight", metavar="COLUMN", help="an edge list's weights: a name, a number or 'none'")
    add("--id", metavar="COLUMN", help="the column that names the nodes (default: the first)")
    add("--directed", action="store_true", help="the edges point from the first node to the second")


def _add_file_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the file, where it cannot be found out").add_argument
    add("--separator", metavar="CHAR", help="one character, or 'tab'")
    add("--decimal", choices=(".", ","), metavar="MARK", help=". or ,")
    add("--encoding", help="if not UTF-8, UTF-16 with a byte-order mark, or Windows-1252")
    add("--sheet", help="the worksheet's name")
    add(
        "--header", action=argparse.BooleanOptionalAction, help="without one, columns are 1, 2, ..."
    )
    add("--na", metavar="VALUE", action="append", default=[], help="one more value that is a gap")
    add(
        "--keep",
        metavar="VALUE",
        action="append",
        default=[],
        help="a value such as NA that is no gap",
    )
    add(
        "--max-megabytes", metavar="MB", type=float, default=200.0, help="size limit (default: 200)"
    )
