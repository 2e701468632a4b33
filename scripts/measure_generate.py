"""What `generate` answers with its default flags, as JSON for results/generate/.

    python scripts/measure_generate.py RUN --on dev --skip 1000 --out FOLDER
    python scripts/measure_generate.py RUN --input FILE --out FOLDER
    python scripts/measure_generate.py RUN --domain travel --new -n 3 --out FOLDER

It leaves sources.txt and outputs.txt in the folder, for a judge of the meaning. The built-in corpora need none. Nor
does a run on the output of german.py, with --german, or on that of domains.py.
"""

import argparse
import json
import re
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import german
from domains import DOMAINS

import paraphrase
from paraphrase_kit import machine
from paraphrase_kit.corpus import toy
from paraphrase_kit.run import runfolder
from paraphrase_kit.text.cleaning import wording

COUNT = 300


def toy_meaning(text):
    """The group of frames, and the entry that fills each part. None if `toy`'s grammar can't write the sentence."""
    entries = dict(who=toy.PEOPLE, adjective=toy.ADJECTIVES, thing=toy.THINGS, where=toy.PLACES)
    for k, form in enumerate(["do", "did", "done"]):
        entries[form] = ["/".join(verb.split()[k] for verb in entry.split("/")) for entry in toy.VERBS]
    number = {part: {word: i for i, entry in enumerate(listed) for word in entry.split("/")}
              for part, listed in entries.items()}
    patterns = {part: f"(?P<{part}>{'|'.join(words)})" for part, words in number.items()}
    patterns["what"] = f"(?:{patterns['adjective']} )?{patterns['thing']}"
    for group, frames in enumerate(toy.FRAMES):
        for frame in frames:
            pattern = frame.replace("?", r"\?").replace(".", r"\.").format(**patterns)
            if found := re.fullmatch(pattern, text[:1].lower() + text[1:]):
                parts = {part: number[part][word] for part, word in found.groupdict().items() if word}
                return group, {"verb" if part.startswith("d") else part: i for part, i in parts.items()}
    return None


def measure(run, pairs, inputs, out, meaning=None, **options):
    """`answers` counts all of each input's answers, and `right` counts among those."""
    model = paraphrase.load(run, "cpu")
    texts = [item if isinstance(item, str) else item[0] for item in inputs]
    model.read(inputs)  # loads spaCy before the clock starts
    start = time.process_time()
    found = model.generate(inputs, **options)
    seconds = time.process_time() - start
    answers = [(i, text) for i, listed in enumerate(found) for text in listed]
    record = dict(inputs=len(inputs), answered=sum(map(bool, found)), answers=len(answers),
                  seconds_a_sentence=round(seconds / len(inputs), 3))
    if pairs and model.settings.given_trees:
        record["right"] = sum(wording(text) == wording(pairs[i].target) for i, text in answers)
    elif meaning or (pairs and model.settings.synthetic):
        meaning = meaning or toy_meaning
        record["right"] = sum(meaning(text) == meaning(texts[i]) for i, text in answers)
    out.mkdir(parents=True, exist_ok=True)
    (out / "sources.txt").write_text("".join(text + "\n" for text in texts), "utf-8")
    (out / "outputs.txt").write_text("".join((listed[0] if listed else "") + "\n" for listed in found), "utf-8")
    return record


def held_out(run, part, count=COUNT, skip=0):
    """One pair for each different source."""
    pairs = list({pair.source: pair for pair in runfolder.read_held_out(run, part)}.values())[skip:skip + count]
    given_trees = runfolder.read_run(run)[0].given_trees
    return pairs, [(pair.source, pair.tree) if given_trees else pair.source for pair in pairs]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--on", choices=["dev", "test"], default="dev", help=f"take {COUNT} of its sources")
    parser.add_argument("--skip", type=int, default=0, help="after this many")
    parser.add_argument("--german", action="store_true", help="judge by the grammar of german.py")
    parser.add_argument("--input", type=Path, help="take this file's lines instead")
    parser.add_argument("--domain", choices=DOMAINS, help="take unseen sentences of this grammar, and judge by it")
    parser.add_argument("--new", action="store_true", help="with values that no pair has")
    parser.add_argument("-n", type=int, default=1)
    parser.add_argument("--no-faithful", dest="faithful", action="store_false")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    machine.tune_process()
    meaning = german.meaning if args.german else None
    if args.domain:
        pairs, inputs, meaning = [], DOMAINS[args.domain].inputs(args.new), DOMAINS[args.domain].meaning
    elif args.input:
        pairs, inputs = [], args.input.read_text("utf-8").splitlines()
    else:
        pairs, inputs = held_out(args.run, args.on, skip=args.skip)
    print(json.dumps(measure(args.run, pairs, inputs, args.out, meaning, n=args.n, faithful=args.faithful)))
