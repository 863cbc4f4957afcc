"""The ``gaugelib`` command. Only the commands that need torch import it."""

import argparse
import errno
import io
import math
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gaugelib._version import __version__
from gaugelib.files import data_folder, staging_folder
from gaugelib.geometry.families import KINDS
from gaugelib.io import formats
from gaugelib.io.columns import heads_labels


def _audit(arguments: argparse.Namespace) -> None:
    from gaugelib.auditing.measurements import audit
    from gaugelib.auditing.report import check_destination

    if output := arguments.output and arguments.output.expanduser():
        for given in filter(None, (arguments.file, arguments.names, arguments.labels)):
            source = Path(given).expanduser()
            if output.exists() and source.exists() and output.samefile(source):
                raise ValueError(f"{output} is an input; choose another name for --output")
        check_destination(output)
        if not os.access(output.parent, os.W_OK):
            raise ValueError(f"cannot save as {output}: you may not write in that folder")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _tell("warning", message)
        vectors, names, labels = _read_input(arguments)
        settings = {"k": arguments.k, "seed": arguments.seed, "source": arguments.file.name}
        report = audit(vectors, names=names, labels=labels, family=arguments.family, **settings)
        if output:
            report.save(output)  # first, so that a closed pipe cannot lose it
    print(report)
    if output:
        print(f"\nSaved as {output}")


def _read_input(arguments: argparse.Namespace) -> tuple[Any, list[str] | None, Any]:
    """Return the vectors, names and labels, and say how to use any column that is left over."""
    table = formats.load_table(arguments.file, arguments.key, arguments.names, arguments.labels)
    labels = table.columns.get(arguments.labels)
    if arguments.labels and labels is None:
        labels = formats.load_labels(arguments.labels, len(table.vectors), table.names)
    if isinstance(labels, list) and "" in labels:
        raise ValueError(f"row {labels.index('')}, counting from 0, has no label; give it one")
    for heading in list(table.columns):
        if heading == arguments.labels or heads_labels(heading):
            del table.columns[heading]
            if labels is None:
                _tell("warning", f"to measure the purity of neighbours, add --labels {heading}")
    formats.warn_of_unused_columns(arguments.file, table, "--names or --labels can take one")
    return table.vectors, table.names, labels


def _reproduce(arguments: argparse.Namespace) -> None:
    from gaugelib import paper

    table = paper.reproduce(run=arguments.run)
    width = table.quantity.str.len().max()
    print(f"{'quantity':{width}} {'paper':>11} {'ours':>9}  source")
    for row in table.itertuples():
        theirs = "not printed" if math.isnan(row.paper) else f"{row.paper:.4g}"
        print(f"{row.quantity:{width}} {theirs:>11} {row.ours:9.4g}  {row.source}")


def _download(arguments: argparse.Namespace) -> None:
    from gaugelib.paper import cifar_data

    folder = cifar_data.download(arguments.url or cifar_data.URL)
    print(f"CIFAR-10 is verified and ready in {folder}")


def _train(arguments: argparse.Namespace) -> None:
    from gaugelib.paper import cifar_data, cifar_network, cifar_runs

    output = arguments.output or data_folder() / "cifar10-run"
    if (output / cifar_runs.RECORD).exists() and not arguments.overwrite:
        raise ValueError(f"{output} already holds a run; pass --overwrite, or --output FOLDER")
    train, test = cifar_data.read_split("train"), cifar_data.read_split("test")
    if train is None or test is None:
        raise ValueError(
            f"training needs both splits of CIFAR-10 in {data_folder()}; run "
            "`gaugelib download cifar10`, or set GAUGELIB_DATA to a folder that has them"
        )
    with staging_folder(output):
        pass  # find out now, not after training, whether the folder can be written
    device = arguments.device or cifar_network.best_device()
    if device not in ("cpu", cifar_network.best_device()):
        raise ValueError(f"this machine has no {device} device that torch can use")
    print(f"Training on {device}", file=sys.stderr)
    run = cifar_network.train_cnn(
        train, test, epochs=arguments.epochs, seed=arguments.seed, device=device
    )
    cifar_runs.save_run(run, output)
    print(f"Test accuracy {run.record['test_accuracy']:.4f}. Saved in {output}")
    print(f'Compare it with the paper: gaugelib reproduce --run "{output}"')


def _tell(kind: str, message: object) -> None:
    """Print one line, whatever control characters a file put into the message."""
    line = "".join(c if c.isprintable() else " " for c in str(message))
    print(f"gaugelib: {kind}: {line}", file=sys.stderr)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, got {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gaugelib",
        description="Gauge freedom in neural representations.",
        epilog="Data lives in the folder GAUGELIB_DATA, by default your cache folder.",
    )
    parser.add_argument("--version", action="version", version=f"gaugelib {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    check = commands.add_parser("audit", help="report how much of a geometry belongs to its gauge")
    suffixes = ", ".join(formats.FORMATS)
    check.add_argument("file", type=Path, metavar="FILE", help=f"one vector a row: {suffixes}")
    for option in ("--names", "--labels"):
        check.add_argument(option, metavar="FROM", help="a column, or a text, CSV or .npy file")
    check.add_argument("--key", metavar="NAME", help="which array or column holds the vectors")
    kinds = f"the gauges that exist, joined by commas: {', '.join(KINDS)}; default: general"
    check.add_argument("--family", metavar="NAME", help=kinds)
    check.add_argument(
        "-k", type=int, metavar="N", help="neighbours; default: 10, or fewer for few rows"
    )
    check.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    check.add_argument("--output", type=Path, metavar="FILE", help="also save as .html or .json")

    reproduce = commands.add_parser("reproduce", help="print the paper's numbers beside ours")
    reproduce.add_argument(
        "--run", type=Path, metavar="FOLDER", help="a CIFAR-10 run of yours, not the shipped one"
    )

    download = commands.add_parser("download", help="fetch and verify CIFAR-10 (170 MB)")
    download.add_argument("dataset", choices=["cifar10"])
    download.add_argument("--url", help="a mirror of the official binary archive")

    train = commands.add_parser("train", help="train the paper's CNN on CIFAR-10")
    train.add_argument("dataset", choices=["cifar10"])
    train.add_argument("--epochs", type=_positive, default=5, help="default: 5")
    train.add_argument("--seed", type=int, default=42, help="default: 42")
    train.add_argument("--device", choices=["cpu", "cuda", "mps"], help="default: the fastest")
    train.add_argument(
        "--output", type=Path, metavar="FOLDER", help="default: cifar10-run in the data folder"
    )
    train.add_argument("--overwrite", action="store_true", help="replace a run in that folder")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    arguments = _parser().parse_args(argv)
    commands = {"audit": _audit, "reproduce": _reproduce, "download": _download, "train": _train}
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal lacks
    try:
        commands[arguments.command](arguments)
        print(end="", flush=True)
    except (ValueError, OSError, MemoryError) as error:
        closed_pipe = errno.EINVAL if os.name == "nt" else errno.EPIPE
        if isinstance(error, OSError) and error.errno == closed_pipe and not error.filename:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush on exit
            return 141
        _tell("error", f"out of memory. {error}" if isinstance(error, MemoryError) else error)
        return 1
    except KeyboardInterrupt:
        resumes = arguments.command == "download"
        state = "run it again to resume" if resumes else "no partial file was left"
        print(f"\ngaugelib: interrupted; {state}", file=sys.stderr)
        return 130
    return 0
