"""Does a candidate keep its source's meaning? A few fixed guards, and then the evidence of the training pairs.

The lists of words are English. In another language those guards find nothing to refuse, and the others hold.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from paraphrase_kit.corpus.evidence import Evidence, edits, framed, is_swap
from paraphrase_kit.corpus.examples import is_punctuation
from paraphrase_kit.corpus.words import ENDS, spans
from paraphrase_kit.files import wording
from paraphrase_kit.generate.spelling import Writer, in_full

ARTICLES = {"a", "an", "the"}
NEGATIONS = {"not", "no", "never", "without", "nothing", "nobody", "none", "neither", "nor", "nowhere"}
PERSONS = {"me", "my", "we", "us", "our", "you", "your", "he", "him", "his", "she", "her", "they", "them", "their"}
VERBS = [{"am", "is", "are", "was", "were"}, {"do", "does", "did"}, {"has", "have", "had"}]  # the forms of each
MOODS = dict(can="can", could="can", will="will", would="will", should="should", do="do", does="do", did="do")
ASKING = {"who", "whom", "whose", "when", "where", "why", "how"}  # `what` can ask the same as any of them
FREE = ARTICLES | {"do", "can", "could", "should", "what", "which", "really", "actually", "exactly"}

Words = Sequence[str]  # tokens in lower case


class Fault(NamedTuple):
    check: str
    reason: str  # what the candidate did, such as `lost "debit"`


def change(before: Iterable[str], after: Iterable[str]) -> str:
    """How two lists of words differ, apart from their order. Empty if they don't."""
    old = Counter(before)
    new = Counter(after)
    lost = " ".join((old - new).elements())
    added = " ".join((new - old).elements())
    if lost and added:
        return f'put "{added}" for "{lost}"'
    if lost:
        return f'lost "{lost}"'
    return f'added "{added}"' if added else ""


def gist(words: Words, slight: set[str]) -> list[str]:
    return [word for word in in_full(words) if word not in slight and not is_punctuation(word)]


def is_same(source: Words, output: Words, strictly: bool) -> bool:
    """Do they differ only in case and punctuation? Strictly, another article or a contraction is no change either."""
    if strictly:
        source = gist(source, ARTICLES)
        output = gist(output, ARTICLES)
    return wording("".join(source)) == wording("".join(output))


def lost_phrase(writer: Writer, text: str) -> Fault | None:
    reason = change(writer.phrases_in(writer.text), writer.phrases_in(text))
    return Fault("keep", reason) if reason else None


def altered(writer: Writer, output: Words, text: str) -> Fault | None:
    """Placeholders, numbers and names come through as often as the source has them."""
    def numbers(words: Words) -> list[str]:
        return [word for word in words if any(c.isdigit() for c in word)]

    def names(words: Words) -> list[str]:
        return [writer.names[word] for word in words if word in writer.names]

    source = writer.source.words
    reasons = dict(placeholder=change([span[0] for span in spans(writer.text)], [span[0] for span in spans(text)]),
                   number=change(numbers(source), numbers(output)),
                   name=change(names(source), names(output)))
    return next((Fault(check, reason) for check, reason in reasons.items() if reason), None)


def kind(words: Words) -> tuple[str, set[str]]:
    """What kind of sentence it is, and what it asks, if a word shows that. Without a final mark, its start decides."""
    first = words[0]
    starts_with_verb = first in MOODS or any(first in forms for forms in VERBS)
    asking = (ASKING | {"what", "which"}).intersection(words)
    is_question = words[-1] in ("?", "？", "؟") or (words[-1] not in ENDS and (starts_with_verb or first in asking))
    if not is_question:
        return "a statement", set()
    if starts_with_verb:
        return "a yes-or-no question", {MOODS[first]} if first in MOODS else set()
    return "an open question" if asking else "a question", asking & ASKING


def guard(source: Words, output: Words, common: Iterable[str]) -> Fault | None:
    """The first of the guards on words that the output fails."""
    old = in_full(source)
    new = in_full(output)
    lost = Counter(old) - Counter(new)
    added = Counter(new) - Counter(old)
    for word in added:
        if new.count(word) > 1 and (word not in common or (word, word) in pairwise(new)):
            return Fault("doubled", f'doubled "{word}"')

    (old_kind, old_asks), (new_kind, new_asks) = kind(old), kind(new)
    if old_kind != new_kind:
        return Fault("question", f"made {new_kind} of {old_kind}")
    if old_asks and new_asks and old_asks != new_asks:
        return Fault("question", change(sorted(old_asks), sorted(new_asks)))

    for check, listed in ("negation", NEGATIONS), ("person", PERSONS):
        if reason := change([word for word in old if word in listed], [word for word in new if word in listed]):
            return Fault(check, reason)
    for forms in VERBS + [{word, word + "s"} for word in lost + added if len(word) > 2]:  # they must agree
        if forms & lost.keys() and forms & added.keys():
            return Fault("person", change(sorted(forms & lost.keys()), sorted(forms & added.keys())))
    return None


def unsupported(source: Words, output: Words, evidence: Evidence) -> Fault | None:
    """The first edit that the training pairs don't show. Swaps come first, so that a synonym can be part of a move."""
    for edit in evidence.fitting(source):
        old, new = edit.old[1], edit.new[1]
        if is_swap(edit, evidence.common) and old not in output and new in output and new not in source:
            source = [new if word == old else word for word in source]
    for edit in edits(framed(source), framed(output), evidence.common):
        if edit not in evidence.rates:
            reason = change(edit.old, edit.new) or "moved words"
            return Fault("evidence", f"{reason}, where the training pairs seldom do")
    return None


def fault(writer: Writer, output: Words, text: str, evidence: Evidence | None) -> Fault | None:
    """The first check that a candidate fails. In a run without evidence, all but the FREE words stay, in order."""
    source = writer.source.words
    common = evidence.common if evidence else FREE
    if found := lost_phrase(writer, text) or altered(writer, output, text) or guard(source, output, common):
        return found
    if evidence:
        return unsupported(source, output, evidence)
    old = gist(source, FREE)
    new = gist(output, FREE)
    return None if old == new else Fault("words", change(old, new) or "moved words")


def limits(source: Words, evidence: Evidence | None) -> tuple[Counter[str], Counter[str]]:
    """How often a candidate must and may have each word to stand a chance. A search need try no others."""
    may_go = Counter(FREE)
    may_come = Counter(FREE)
    if evidence:
        may_go = Counter()
        may_come = Counter()
        for edit in evidence.fitting(source):
            may_go |= Counter(edit.old) - Counter(edit.new)
            may_come |= Counter(edit.new) - Counter(edit.old)
    if source[-1] not in ENDS:
        may_come.update(ENDS)
    return Counter(source) - may_go, Counter(source) + may_come
