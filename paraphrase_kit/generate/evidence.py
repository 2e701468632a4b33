"""What a run's training pairs show: synonyms, and the edits that turn one sentence of a pair into the other.

A pair's edit runs from its first difference to its last, with one word on either side. Only the commonest words are
named there. Words that both sentences have become numbered slots, so the edit holds for other words too.

    how do i cook rice / how can i cook rice                     how do i -> how can i
    the cook sold the lamp / the lamp was sold by the cook       the X1 X2 the X3 END -> the X3 was X2 by the X1 END

An edit holds only for sentences like those that showed it. If all of them had `i want`, then `i do not want` is unlike
them. Its rate is the number of pairs that show it, over the number of such sentences. To be trusted it needs a good
rate in both directions. That refuses `in India`: pairs do drop it, but they hardly ever add it.

Synonyms are put aside first, so that they can be part of any edit.
"""

import json
import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import chain, islice, pairwise, permutations, product
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from data import Sentence
from paraphrase_kit.text.words import ENDS
from paraphrase_kit.writing import write_text

FILE = "evidence.json"
MOST_PAIRS = 200_000  # that are read. A training set is in a random order, so these are a fair sample
COMMON = 40           # words that are named beside an edit, or a quarter of a small corpus's
# An edit has a rate in each direction. The next three limits are on the geometric mean of the two.
MILD_RATE = 0.002     # for a move or a filler
CLEAR_RATE = 0.02     # for any other
HIGH_RATE = 0.09      # for another form of a word, and for the edits of formats 3 and 4, which have no scope
CLEAR_WEIGHT = 0.25   # a clear edit's pairs times its lesser rate: 2 pairs in 16 sentences will do, or 50 in 10,000
SYNONYM_RATE = 0.3    # of the sentences with either word. On Quora, opposites and names stay below it
SYNONYM_PAIRS = 5
FILLERS = re.compile(r" that\b|(?<= how) (do|can|could)(?= (i|you)\b)")  # English words. They allow, and never refuse
START, END, ANY, SLOT = "START", "END", "ANY", "X"  # tokens are in lower case, so none is taken for these
WITHOUT_FILE = dict(common=["how", "i"], edits=[[["how", "do", "i"], ["how", "can", "i"], MILD_RATE],
                                                [["how", "can", "i"], ["how", "do", "i"], MILD_RATE]])

Phrase = tuple[str, ...]
Pair = tuple[Phrase, Phrase]
Features = frozenset[str]
Synonyms = list[tuple[str, str]]  # each in both orders


class Edit(NamedTuple):
    old: Phrase
    new: Phrase


class Scope(NamedTuple):
    """Where a trusted edit holds: in sentences like the sources that showed it."""
    needs: Collection[str] = ()          # the `features` that all of them had
    seen: Collection[str] | None = None  # their words. Any other of `Evidence.wording`, such as `not`, bars the edit
    turns: bool = False                  # most of them became a question, or ceased to be one
    is_doubtful: bool = False            # it is a move that few pairs make, so it must also fit the tree
    slots: Mapping[str, Sequence[str]] | None = None  # for each place of their `values`, the words that stood there


def framed(words: Sequence[str]) -> Phrase:
    """A sentence between START and END. People often leave out its final mark, so that doesn't count."""
    if words and words[-1] in ENDS:
        words = words[:-1]
    return START, *words, END


def named(word: str, common: frozenset[str]) -> str:
    return word if word in common else ANY


def features(sentence: Phrase, common: frozenset[str]) -> Features:
    """Its words and its pairs of neighbours, also with ANY for each rarer word."""
    shape = [named(word, common) for word in sentence]
    return frozenset([*sentence, *map(" ".join, pairwise(sentence)), *map(" ".join, pairwise(shape))])


def values(sentence: Phrase, needs: Collection[str]) -> list[tuple[str, Phrase]]:
    """Each stretch between the words that an edit needs, after its place: the words on its two sides."""
    fixed = [j for j, word in enumerate(sentence) if word in needs]
    return [(f"{sentence[a]} {sentence[b]}", sentence[a + 1:b]) for a, b in pairwise(fixed) if a + 1 < b]


def turns(source: Sequence[str], output: Sequence[str]) -> bool:
    """Does one end as a question, and the other as a statement?"""
    marks = {*source[-1:], *output[-1:]}
    return "?" in marks and not marks.isdisjoint(".!")


def edit_between(source: Phrase, output: Phrase, common: frozenset[str]) -> Edit:
    """All that differs between two framed sentences, which must not be equal."""
    opcodes = SequenceMatcher(None, source, output, autojunk=False).get_opcodes()
    places = [place for kind, *place in opcodes if kind != "equal"]
    (a, _, c, _), (_, b, _, d) = places[0], places[-1]
    left, right = named(source[a - 1], common), named(source[b], common)
    before, after = with_slots(source[a:b], output[c:d], common)
    return Edit((left, *before, right), (left, *after, right))


def with_slots(old: Phrase, new: Phrase, common: frozenset[str]) -> Edit:
    """Each stretch that both have becomes a slot, the longest first. A common word alone stays, as `and` should."""
    old_rest = list(old)
    new_rest = list(new)
    stretches = []
    while not set(old_rest).isdisjoint(new_rest):
        i, j, size = SequenceMatcher(None, old_rest, new_rest, autojunk=False).find_longest_match()
        old_rest[i:i + size] = [START] * size  # two words that match nothing here
        new_rest[j:j + size] = [END] * size
        if size > 1 or old[i] not in common:
            stretches.append((i, j, size))
    before = list(old)
    after = list(new)
    for number, (i, j, size) in enumerate(sorted(stretches), 1):
        before[i:i + size] = after[j:j + size] = [f"{SLOT}{number}"] + [""] * (size - 1)
    return Edit(tuple(filter(None, before)), tuple(filter(None, after)))


def are_forms(one: str, other: str) -> bool:
    """As `works` and `work`, or `unfair` and `fair`. Real pairs often put one for the other by a slip."""
    return one[:4] == other[:4] or one.endswith(other) or other.endswith(one)


def changes_form(edit: Edit) -> bool:
    return len(edit.old) == len(edit.new) == 3 and are_forms(edit.old[1], edit.new[1])


def is_move(edit: Edit) -> bool:
    """Does it only move words to or from the start, perhaps with a comma?"""
    return edit.old[0] == START and changed_words([edit]) <= {","}


def is_filler(edit: Edit) -> bool:
    """Does it only change one of a few English words that say nothing?"""
    old, new = (FILLERS.sub("", " " + " ".join(side).replace("which", "what")) for side in edit)
    return old == new


def weakly(edit: Edit, scope: Scope) -> Scope:
    """The narrower scope of a move or a filler that few pairs make. `which` asks for a choice, as of the best."""
    if "which" in edit.new and "which" not in edit.old:
        return scope._replace(needs=[*scope.needs, "best"])
    return scope._replace(is_doubtful=is_move(edit))


def narrowed(scope: Scope, sources: list[Phrase]) -> Scope:
    """With the words that these sources had, in all and in each place."""
    slots: dict[str, list[str]] = {}
    for place, value in chain(*(values(source, scope.needs) for source in sources)):
        slots[place] = list(dict.fromkeys([*slots.get(place, []), *value]))
    return scope._replace(seen=sorted(set(chain(*sources))), slots=slots)


def changed_words(pairs: Iterable[Pair]) -> set[str]:
    """The words that stand on only one side of some pair, or of some edit."""
    return {word for one, other in pairs for word in set(one) ^ set(other)}


def with_synonyms(source: Phrase, output: Phrase, synonyms: Synonyms) -> Phrase:
    """The source with those of its words' synonyms that the output has taken."""
    gone, come = set(source) - set(output), set(output) - set(source)
    taken = {old: new for old, new in synonyms if old in gone and new in come}
    return tuple(taken.get(word, word) for word in source)


class Evidence:
    def __init__(self, common: frozenset[str], synonyms: Synonyms, trusted: dict[Edit, Scope]) -> None:
        self.common = common
        self.synonyms = synonyms
        self.trusted = trusted
        self.wording = changed_words(trusted)  # other words are mere values, which edits only carry along

    def fitting(self, source: Phrase, among: Iterable[Edit]) -> list[Edit]:
        """Those of these edits that are trusted in a sentence like this one."""
        has = features(source, self.common)
        wording = self.wording.intersection(source)
        scopes = {edit: self.trusted[edit] for edit in among if edit in self.trusted}
        return [edit for edit, scope in scopes.items()
                if has.issuperset(scope.needs) and (scope.seen is None or wording.issubset(scope.seen))]

    def possible(self, source: Phrase) -> list[Edit]:
        """Each edit that this sentence may get, and each synonym as an edit."""
        swaps = [Edit((old,), (new,)) for old, new in self.synonyms if old in source]
        return swaps + self.fitting(source, self.trusted)

    def support(self, source: Phrase, output: Phrase) -> Scope | None:
        """The scope of the trusted edit that turns the source into the output. None if there is no such edit."""
        for start in dict.fromkeys([source, with_synonyms(source, output, self.synonyms)]):
            if start == output:
                return Scope()
            for edit in self.fitting(start, [edit_between(start, output, self.common)]):
                return self.trusted[edit]
        return None


def find_synonyms(pairs: Collection[Pair]) -> Synonyms:
    """Two words that pairs often swap, and twice between the same neighbours. Other pairs must keep each of them, or
    else it is only a part of some longer wording."""
    def leaving(words: Phrase, other: Phrase) -> dict[tuple[str, str], str]:
        return {(words[i - 1], words[i + 1]): word for i, word in enumerate(words) if word not in other}

    in_place: Counter[Phrase] = Counter()
    for one, other in pairs:
        gone, come = leaving(one, other), leaving(other, one)
        in_place.update(swap for place in gone.keys() & come for swap in permutations([gone[place], come[place]]))
    swapped: Counter[Phrase] = Counter()
    kept = set()
    for one, other in pairs:
        changes = product(set(one) - set(other), set(other) - set(one))
        swapped.update(swap for change in changes if in_place[change] > 1 for swap in permutations(change))
        kept |= set(one) & set(other)
    has = Counter(word for pair in pairs for words in pair for word in set(words))
    return sorted((old, new) for (old, new), count in swapped.items() if {old, new} <= kept and not are_forms(old, new)
                  and count >= max(SYNONYM_PAIRS, SYNONYM_RATE * math.sqrt(has[old] * has[new])))


def examples(pairs: Collection[Pair], common: frozenset[str]) -> dict[Edit, list[Pair]]:
    """Each edit that two pairs or more show, with those pairs. A pair shows its edit in both directions."""
    differences = [hash(frozenset(changed_words([pair]))) for pair in pairs]
    counts = Counter(differences)
    found = defaultdict(list)
    for (one, other), difference in zip(pairs, differences, strict=True):
        if one != other and counts[difference] > 1:  # most pairs are alone in the words that they change
            found[edit_between(one, other, common)].append((one, other))
            found[edit_between(other, one, common)].append((other, one))
    return {edit: shown for edit, shown in found.items() if len(shown) > 1}


def count_having(sought: set[Features], sentences: Counter[Phrase], common: frozenset[str]) -> Counter[Features]:
    """For each set of features, how many sentences have them all. A set is tried where its rarest word stands."""
    frequency = Counter(chain.from_iterable(sentences))
    by_rarest = defaultdict(list)
    for needs in sought:
        by_rarest[min(needs & frequency.keys(), key=frequency.__getitem__, default=START)].append(needs)
    counts: Counter[Features] = Counter()
    for sentence, count in sentences.items():
        has = features(sentence, common)
        counts.update({needs: count for word in set(sentence) for needs in by_rarest[word] if needs <= has})
    return counts


def mine(pairs: dict[Pair, bool], common: frozenset[str]) -> dict[Edit, Scope]:
    """The edits that these pairs show often enough. Each pair comes with whether it `turns`."""
    shown = examples(pairs, common)
    needs = {}
    for edit, listed in shown.items():
        sides = zip(*([*listed, edit] if is_filler(edit) else listed), strict=True)  # a filler needs only its own words
        needs[edit] = [frozenset.intersection(*(features(words, common) for words in side)) for side in sides]
    chances = count_having(set(chain(*needs.values())), Counter(chain(*pairs)), common)

    found = {}
    for edit, listed in shown.items():
        forth, back = (len(listed) / chances[side] for side in needs[edit])
        rate = math.sqrt(forth * back)
        weight = len(listed) * min(forth, back)
        turning = [pairs.get(pair) or pairs.get(pair[::-1], False) for pair in listed]
        scope = Scope(sorted(needs[edit][0]), turns=fmean(turning) > 0.5)
        if weight >= CLEAR_WEIGHT and rate >= (HIGH_RATE if changes_form(edit) else CLEAR_RATE):
            found[edit] = scope if is_filler(edit) else narrowed(scope, [source for source, _ in listed])
        elif rate >= MILD_RATE and (is_move(edit) or is_filler(edit)):
            found[edit] = weakly(edit, scope)
    return found


def save_evidence(folder: Path, pairs: Iterable[tuple[Sentence, Sentence]], earlier: Path | None) -> None:
    """Write what these training pairs show, with what the run in `earlier` had."""
    sample = {}
    for source, target in islice(pairs, MOST_PAIRS):
        one, other = ([sys.intern(word) for word in side.words] for side in (source, target))  # each word is held once
        pair = framed(one), framed(other)
        sample[min(pair, pair[::-1])] = turns(one, other)  # a pair counts once, in either direction
    known = read_evidence(earlier) if earlier and (earlier / FILE).exists() else Evidence(frozenset(), [], {})
    synonyms = sorted({*known.synonyms, *find_synonyms(sample)})
    sample = {(with_synonyms(one, other, synonyms), other): turn for (one, other), turn in sample.items()}

    counts = Counter(word for pair in sample for words in pair for word in words[1:-1])
    commonest = {word for word, _ in counts.most_common(min(COMMON, len(counts) // 4))}
    common = known.common or frozenset([START, END, *commonest & changed_words(sample)])  # a value is never named
    trusted = [[*edit, *scope] for edit, scope in (known.trusted | mine(sample, common)).items()]
    saved = dict(common=sorted(common), synonyms=synonyms, trusted=trusted)
    write_text(folder / FILE, json.dumps(saved, ensure_ascii=False) + "\n")


def read_evidence(run: Path) -> Evidence:
    """A run of format 3 or 4 has `edits`, each with a rate and no scope. An earlier run has no file."""
    saved: Any = json.loads((run / FILE).read_bytes()) if (run / FILE).exists() else WITHOUT_FILE
    trusted = {Edit(tuple(old), tuple(new)): Scope(*scope) for old, new, *scope in saved.get("trusted", [])}
    synonyms = {(old, new) for old, new in saved.get("synonyms", [])}
    for old, new, rate in saved.get("edits", []):
        edit = Edit(tuple(old), tuple(new))
        scope = Scope([word for word in old if word == word.lower()])
        if rate >= HIGH_RATE and not changes_form(edit):
            trusted[edit] = scope
            if rate >= SYNONYM_RATE and len(old) == len(new) == 3:
                synonyms.add((old[1], new[1]))
        elif is_move(edit) or is_filler(edit):
            trusted[edit] = weakly(edit, scope)
    return Evidence(frozenset(saved["common"]), sorted(synonyms), trusted)
