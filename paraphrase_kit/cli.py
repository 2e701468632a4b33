"""Neural paraphrase generation: a syntactic GCN (Chi and Xiang 2021) and ReDecode (Aggarwal et al. 2018).

    python paraphrase.py train --model gcn
    python paraphrase.py generate runs/gcn-toy "The teacher bought the piano after lunch."

From Python: paraphrase.fit(pairs, model="gcn").generate(["The teacher bought the piano after lunch."], n=3)
"""

import argparse
import errno
import glob
import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from paraphrase_kit import __version__
from paraphrase_kit.messages import UserError, is_out_of_memory, printable, program, say
from paraphrase_kit.writing import check_inputs_are_spared, with_home

# Between operations torch's threads spin for milliseconds, and beside other work that makes them crawl. Ours sleep,
# after a spin that is just long enough for the next operation to come.
THREADS = {"OMP_WAIT_POLICY": "passive", "GOMP_SPINCOUNT": "500"}
CLOSED_PIPE = errno.EINVAL if sys.platform == "win32" else errno.EPIPE  # as after `| head`
COMMANDS = {  # The module has a function of the command's name, whose parameters are the flags of flags.NAME_flags.
    "train": ("commands", "train a model, then score it on the test set"),
    "generate": ("generate.generate_command", "paraphrase sentences: the arguments, a file, or standard input"),
    "evaluate": ("commands", "score a run beside the baseline that copies its input"),
    "score": ("score.systems", "score any system's output files"),
    "inspect": ("commands", "show how a corpus is read, or export its splits"),
    "explain": ("generate.generate_command", "draw the tree, gates, drafts and attention for a sentence, as HTML"),
    "compare": ("compare.command", "set runs side by side, as in Table 1 of paper A"),
    "reproduce": ("study.reproduce", "train what an experiment lacks, then write its tables"),
    "download": ("commands", "fetch a corpus, word vectors, WordNet or the parser into the cache"),
}


def parse_arguments(argv: Sequence[str]) -> tuple[str, dict[str, Any]]:
    from paraphrase_kit import flags  # only once `main` has put our own metrics.py first

    top = flags.Parser(prog=program(), description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    top.add_argument("--version", action="version", version=f"paraphrase {__version__}")
    subparsers = top.add_subparsers(required=True, metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        parser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if argv and argv[0] == name:
            getattr(flags, f"{name}_flags")(parser)
            return name, vars(parser.parse_intermixed_args(argv[1:]))  # so that flags may stand between sentences
    top.parse_args(argv)
    top.error("the command must come first")


def expanded(paths: list[Any]) -> list[Any]:
    """Windows' shells leave a pattern such as runs\\* to the program."""
    found = []
    for path in paths:
        matches = [] if os.path.exists(path) else sorted(glob.glob(str(path).replace("[", "[[]")))
        found += [type(path)(match) for match in matches] or [path]
    return found


def main(argv: Sequence[str] | None = None) -> int:
    # The five files are those beside the paraphrase.py that was started, and else ours. A user may have other files
    # named data.py or metrics.py.
    started = Path(sys.argv[0])
    home = str(started.resolve().parent if started.name == "paraphrase.py" else Path(__file__).parent.parent)
    if sys.path[0] != home:
        sys.path.insert(0, home)
    if THREADS.keys().isdisjoint(os.environ):
        os.environ.update(THREADS)  # torch reads them as it loads
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    name, options = parse_arguments(sys.argv[1:] if argv is None else argv)
    options = with_home(options)
    for key in options.keys() & {"runs", "path", "data", "dev", "test", "hyp", "ref"}:
        if isinstance(options[key], list):
            options[key] = expanded(options[key])
    try:
        check_inputs_are_spared(options)
        module = importlib.import_module(f"paraphrase_kit.{COMMANDS[name][0]}")  # only now, as it may load torch
        if result := getattr(module, name)(**options):
            say(result)
        sys.stdout.flush()
    except (UserError, OSError) as error:
        if not isinstance(error, OSError) or error.errno not in (errno.EPIPE, CLOSED_PIPE) or error.filename:
            print(f"error: {printable(str(error))}", file=sys.stderr)
            return 2
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more on its way out
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        cure = "lower --hidden, --embedding or --batch-size" if name == "train" else "ask for less at a time"
        print(f"error: memory ran out. Free some, or {cure}.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        cure = " The same command with --resume goes on from the last checkpoint." if name == "train" else ""
        print(f"\nInterrupted.{cure}", file=sys.stderr)
        return 130
    return 0
