"""What can be wrong with one output, whatever its score."""

from collections import Counter
from itertools import pairwise

from data import MARKS, UNK, Sentence
from metrics import Tokens
from paraphrase_kit.text.cleaning import wording
from paraphrase_kit.text.spelling import full_form


def faults(output: Tokens, source: Tokens, is_cut_off: bool, tree: Sentence | None = None) -> dict[str, bool]:
    """Without the source's tree, nothing says which words are negations."""
    new_neighbours = set(pairwise(output)) - set(pairwise(source))
    found = {"copy": bool(output) and wording("".join(output)) == wording("".join(source)),
             "doubled": any(first == second and wording(first) for first, second in new_neighbours),
             "cut off": is_cut_off,
             "has <unk>": MARKS[UNK] in output,
             "lost a number": any(any(map(str.isdigit, word)) for word in set(source) - set(output))}
    if tree:
        negations = [word for word, label in zip(tree.words, tree.labels, strict=True) if label == "neg"]
        found["lost a negation"] = bool(Counter(map(full_form, negations)) - Counter(map(full_form, output)))
    return found
