"""Does a candidate keep its source's meaning? A few things never change, and all else needs the pairs' evidence."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from data import Sentence
from paraphrase_kit.generate.evidence import Evidence, framed, turns
from paraphrase_kit.text.spelling import Speller
from paraphrase_kit.text.words import ENDS, is_punctuation, spans

QUOTED = re.compile(r""""[^"]*"|“[^”]*”|„[^“”]*[“”]|«[^»]*»|»[^«]*«|「[^」]*」|(?<!\w)['\u2018].*?['\u2019](?!\w)""")
NUMBER = re.compile(r"\S*\d\S*")
CORE = re.compile("subj|obj|comp|attr|aux|agent")  # in the labels of the arcs that a verb needs

Words = Sequence[str]  # tokens in lower case


def reasons(speller: Speller, output: Words, text: str, evidence: Evidence) -> Iterator[tuple[str, str]]:
    """Each check's name, and what the candidate does against it. That is empty where it passes."""
    source = speller.source.words
    yield "placeholder", change([span[0] for span in spans(speller.text)], [span[0] for span in spans(text)])
    if QUOTED.findall(speller.text) != QUOTED.findall(text):
        yield "quotation", "changed quoted text"
    yield "number", change(NUMBER.findall(" ".join(source)), NUMBER.findall(" ".join(output)))
    scope = evidence.support(framed(source), framed(output))
    if not scope or (turns(source, output) and not scope.turns):
        each_once = [list(dict.fromkeys(words)) for words in (source, output)]
        done = change(*each_once) or change(source, output) or "moved words"
        yield "evidence", f"{done}, which too few training pairs do in such a sentence"
    elif scope.is_doubtful and cuts_a_phrase(speller.source, output):
        yield "phrase", "moved words that belong with their neighbours"


def cuts_a_phrase(source: Sentence, output: Words) -> bool:
    """A move may cut one arc of the source's tree, if it has one: from the root to a phrase that the verb can spare."""
    kept = set(pairwise(output))
    gaps = [j + 0.5 for j, neighbours in enumerate(pairwise(source.words)) if neighbours not in kept]
    cut = [(j, head) for j, head in enumerate(source.heads)
           if not is_punctuation(source.tokens[j]) and any(min(j, head) < gap < max(j, head) for gap in gaps)]
    return len(cut) > 1 or any(source.heads[head] != head or CORE.search(source.labels[j]) for j, head in cut)


def change(before: Words, after: Words) -> str:
    """How two lists of words differ, apart from their order."""
    lost = " ".join((Counter(before) - Counter(after)).elements())
    added = " ".join((Counter(after) - Counter(before)).elements())
    if lost and added:
        return f'put "{added}" for "{lost}"'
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
