"""Does a candidate keep its source's meaning? A few things never change, and all else needs the pairs' evidence."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from os.path import commonprefix

import spacy
from spacy.tokens import Doc

from data import Sentence
from paraphrase_kit.corpus.parsing import locate
from paraphrase_kit.generate.evidence import Evidence, Phrase, framed, turns, values
from paraphrase_kit.settings import GIVEN
from paraphrase_kit.text.spelling import Speller
from paraphrase_kit.text.words import ENDS, is_punctuation, spans

QUOTED = re.compile(r""""[^"]*"|“[^”]*”|„[^“”]*[“”]|«[^»]*»|»[^«]*«|「[^」]*」|(?<!\w)['\u2018].*?['\u2019](?!\w)""")
NUMBER = re.compile(r"\S*\d\S*")
CORE = re.compile("subj|obj|comp|attr|expl|auxpass|agent")  # in the labels of the arcs that make a clause of a verb
EXAMPLES = 5  # of a slot's words, that are tagged
DATE, FUNCTION, NAME = "a date", "a function word", "a name or a thing"  # the kinds of value

Words = Sequence[str]  # tokens in lower case
load_once = functools.cache(spacy.load)


def reasons(speller: Speller, output: Words, text: str, evidence: Evidence, parser: str) -> Iterator[tuple[str, str]]:
    """Each check's name, and what the candidate does against it. That is empty where it passes."""
    source = speller.source.words
    yield "placeholder", change(*(sorted(span[0] for span in spans(side)) for side in (speller.text, text)))
    if QUOTED.findall(speller.text) != QUOTED.findall(text):
        yield "quotation", "changed quoted text"
    yield "number", change(*(sorted(NUMBER.findall(" ".join(side))) for side in (source, output)))
    scope = evidence.support(framed(source), framed(output))
    if not scope or (turns(source, output) and not scope.turns):
        done = change(speller.write(source).split(), text.split()) or change(source, list(output))
        yield "evidence", f"{done}, and too few training pairs show that this keeps the meaning"
    elif scope.is_doubtful and breaks_the_tree(speller.source, output):
        yield "phrase", "moved words that may belong with their neighbours"
    elif scope.slots is not None and parser != GIVEN:
        for place, value in values(framed(source), scope.needs):
            yield "value", clash(value, scope.slots.get(place, []), parser)


def breaks_the_tree(source: Sentence, output: Words) -> bool:
    """A move may cut one arc of the source's tree: from the verb to a phrase that it can spare. If that phrase stood
    after the verb, a subject alone is too little to leave: it may be `how many seats are`."""
    kept = set(pairwise(output))
    gaps = [j + 0.5 for j, neighbours in enumerate(pairwise(source.words)) if neighbours not in kept]
    cut = [(j, head) for j, head in enumerate(source.heads)
           if not is_punctuation(source.tokens[j]) and any(min(j, head) < gap < max(j, head) for gap in gaps)]
    if len(cut) != 1:
        return True
    (phrase, verb), = cut
    parts = [j for j, head in enumerate(source.heads) if head == verb and CORE.search(source.labels[j])]
    is_spare = source.heads[verb] == verb and phrase not in parts and "aux" not in source.labels[phrase]
    return not is_spare or len(parts) < (2 if phrase > verb else 1)


def clash(value: Words, had: Words, parser: str) -> str:
    """Words that are new to a slot may not be function words, nor a date among names, nor a name among dates."""
    new = tuple(word for word in value if word not in had)
    kind = kind_of(new, parser) if new else ""
    if kind == FUNCTION or (kind and {DATE, NAME} - {kind_of((word,), parser) for word in had[:EXAMPLES]} == {kind}):
        return f'carries over "{" ".join(new)}", {kind}, where the training pairs have another kind of word'
    return ""


@functools.lru_cache(10_000)
def kind_of(words: Phrase, parser: str) -> str:
    """Empty for numbers, codes and placeholders, which can stand for anything."""
    nlp = load_once(locate(parser), exclude=("parser", "senter", "lemmatizer"))
    tokens = nlp(Doc(nlp.vocab, ["in", *words]))[1:]  # alone, `march` is no date
    if all(token.ent_type_ in ("DATE", "TIME") for token in tokens):
        return DATE
    if any((token.is_stop or token.pos_ == "PRON") and not token.like_num for token in tokens):
        return FUNCTION
    return NAME if any(token.is_alpha and not token.like_num for token in tokens) else ""


def change(before: list[str], after: list[str]) -> str:
    """How two lists of words differ, from the first difference to the last."""
    start = len(commonprefix([before, after]))
    end = len(commonprefix([before[start:][::-1], after[start:][::-1]]))
    lost, added = (" ".join(words[start:len(words) - end]) for words in (before, after))
    if lost and added:
        return f'changed "{lost}" to "{added}"'
    if lost:
        return f'lost "{lost}"'
    return f'added "{added}"' if added else ""


def limits(source: Words, evidence: Evidence) -> tuple[Counter[str], Counter[str]]:
    """How often a candidate must and may have each word, to stand a chance. A search need try no others."""
    may_go: Counter[str] = Counter()
    may_come: Counter[str] = Counter()
    for edit in evidence.possible(framed(source)):
        may_go |= Counter(edit.old) - Counter(edit.new)
        may_come |= Counter(edit.new) - Counter(edit.old)
    return Counter(source) - may_go - Counter(ENDS), Counter(source) + may_come | Counter(ENDS)
