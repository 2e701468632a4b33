"""Does a candidate keep its source's meaning? `reasons` lists the checks: a few fixed guards, and then the evidence.

The lists of words are English. In another language the guards that use them find nothing, and the others hold.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from paraphrase_kit.corpus.evidence import Evidence
from paraphrase_kit.corpus.examples import is_punctuation
from paraphrase_kit.corpus.words import ENDS, spans
from paraphrase_kit.generate.spelling import Writer, in_full

ARTICLES = {"a", "an", "the"}
NEGATIONS = {"not", "no", "never", "without", "nothing", "nobody", "none", "neither", "nor", "nowhere"}
PERSONS = {"me", "my", "we", "us", "our", "you", "your", "one", "he", "him", "his", "she", "her", "they", "them",
           "their"}  # not `I`, since `how do I` may become `what is the best way to`
ASKING = {"who", "whom", "whose", "when", "where", "why", "how"}  # `what` and `which` can ask the same as any of them
QUESTION_WORDS = ASKING | {"what", "which"}
MOODS = dict(can="can", could="can", will="will", would="will", should="should", do="do")
FORMS = [{"am", "is", "are", "was", "were"}, {"do", "does", "did"}, {"has", "have", "had"}]
VERBS = set(MOODS).union(*FORMS)
FREE = ARTICLES | {*MOODS, "what", "which", "really", "actually", "exactly"}  # all that may change, without evidence

Words = Sequence[str]  # tokens in lower case


def reasons(writer: Writer, output: Words, text: str, evidence: Evidence | None) -> Iterator[tuple[str, str]]:
    """Each check's name, and what the candidate did against it. That is empty where it passes."""
    source = writer.source.words
    old = in_full(source)
    new = in_full(output)
    common = evidence.common if evidence else FREE
    least, _ = limits(source, evidence)
    yield "placeholder", change([span[0] for span in spans(writer.text)], [span[0] for span in spans(text)])
    yield "number", change(numbers(old), numbers(new))
    yield "name", change(writer.names_in(source), writer.names_in(output))
    yield "negation", change(among(old, NEGATIONS), among(new, NEGATIONS))
    yield "words", change(without(list((least - Counter(output)).elements()), common), [])
    yield "doubled", doubled(old, new, common)
    yield "question", other_question(old, new)
    yield "person", change(among(old, PERSONS), among(new, PERSONS))
    yield "agreement", disagreement(without(old, ARTICLES), without(new, ARTICLES))
    if evidence:
        for edit in evidence.between(source, output):
            if edit not in evidence.rates:
                yield "evidence", f"{change(edit.old, edit.new) or 'moved words'}, where the training pairs seldom do"
    elif without(old, FREE) != without(new, FREE):
        yield "words", change(without(old, FREE), without(new, FREE)) or "moved words"


def among(words: Words, listed: Collection[str]) -> list[str]:
    return [word for word in words if word in listed]


def without(words: Words, listed: Collection[str]) -> list[str]:
    return [word for word in words if word not in listed and not is_punctuation(word)]


def numbers(words: Words) -> list[str]:
    return [word for word in words if any(character.isdigit() for character in word)]


def change(before: Words, after: Words) -> str:
    """How two lists of words differ, apart from their order."""
    lost = " ".join((Counter(before) - Counter(after)).elements())
    added = " ".join((Counter(after) - Counter(before)).elements())
    if lost and added:
        return f'put "{added}" for "{lost}"'
    if lost:
        return f'lost "{lost}"'
    return f'added "{added}"' if added else ""


def doubled(old: Words, new: Words, common: Collection[str]) -> str:
    for word in Counter(new) - Counter(old):
        if new.count(word) > 1 and (word not in common or (word, word) in pairwise(new)):
            return f'doubled "{word}"'
    return ""


def kind(words: Words) -> tuple[str, list[str]]:
    """What kind of sentence it is, and the words that show what it asks. Without a final mark, its start decides."""
    asking = among(words, QUESTION_WORDS)
    has_mark = words[-1] in ("?", "\uff1f", "\u061f")
    if not has_mark and (words[-1] in ENDS or words[0] not in [*VERBS, *asking]):
        return "a statement", []
    if words[0] in VERBS:
        return "a yes-or-no question", [MOODS.get(words[0], "do")] if words[0] not in FORMS[0] else []
    return "an open question" if asking else "a question", among(asking, ASKING)


def other_question(old: Words, new: Words) -> str:
    old_kind, old_asks = kind(old)
    new_kind, new_asks = kind(new)
    if old_kind != new_kind:
        return f"made {new_kind} of {old_kind}"
    if len(among(old, QUESTION_WORDS)) != len(among(new, QUESTION_WORDS)):
        return change(among(old, QUESTION_WORDS), among(new, QUESTION_WORDS))
    return change(old_asks, new_asks) if old_asks and new_asks else ""


def disagreement(old: Words, new: Words) -> str:
    """A verb's form or a plural must agree with words elsewhere, so it stays. Corpora are full of slips in them."""
    lost = Counter(old) - Counter(new)
    added = Counter(new) - Counter(old)
    changed = set(lost + added)
    plurals = [{word, word + "s", word + "es", word[:-1] + "ies"} for word in changed if len(word) > 2]
    swaps_a_form = any(among(list(lost), forms) and among(list(added), forms) for forms in FORMS + plurals)
    swaps_a_mood = changed <= set(MOODS) and len(old) == len(new)
    return change(old, new) if swaps_a_form or (changed <= VERBS and not swaps_a_mood) else ""


def limits(source: Words, evidence: Evidence | None) -> tuple[Counter[str], Counter[str]]:
    """How often a candidate must and may have each word, to stand a chance. A search need try no others."""
    may_go = Counter([] if evidence else sorted(FREE))
    may_come = may_go + Counter([] if source[-1] in ENDS else ENDS)
    for edit in evidence.fitting(source) if evidence else []:
        may_go |= Counter(edit.old) - Counter(edit.new)
        may_come |= Counter(edit.new) - Counter(edit.old)
    return Counter(source) - may_go, Counter(source) + may_come
