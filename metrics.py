"""BLEU, ROUGE, TER and METEOR, as sacreBLEU, rouge-score and NLTK compute them.

After those four come iBLEU and distinct-n, and METRICS, the table of them all. Last are METEOR's stemmer and a test of
significance.

A sentence is a list of tokens. `hyps` has a system's sentences, and `refs[i]` all the references of `hyps[i]`.
Scores are on the 0 to 100 scale. Each metric starts with its definition. Where the standard tool adds a rule of its
own, we follow it, and a comment that starts with "Quirk" says so.
"""

import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple, Protocol

import numpy as np

Tokens = list[str]
References = Sequence[Sequence[Tokens]]
Table = list[list[float]]
ORDERS = (1, 2, 3, 4)
IBLEU_WEIGHT = 0.8


def ngrams(tokens: Tokens, n: int) -> Counter[tuple[str, ...]]:
    """How often each run of n tokens comes. `a & b` of two such counts keeps the smaller count of each."""
    shifted = [tokens[i:] for i in range(n)]
    return Counter(zip(*shifted, strict=False))


# BLEU (Papineni et al. 2002): the geometric mean of four precisions, times a penalty for writing too little.
# Precision n is the share of the system's n-grams that a reference has. All counts are summed over the corpus first.

def bleu(hyps: Sequence[Tokens], refs: References) -> float:
    return bleu_of(bleu_counts(hyps, refs))


def bleu_counts(hyps: Sequence[Tokens], refs: References) -> np.ndarray:
    check_corpus(hyps, refs)
    return np.array([bleu_row(hyp, choices) for hyp, choices in zip(hyps, refs, strict=True)])


def bleu_row(hyp: Tokens, choices: Sequence[Tokens]) -> list[int]:
    """Of one sentence: four counts of matching n-grams, four of all its n-grams, and the nearest reference's length."""
    matches = []
    totals = []
    for n in ORDERS:
        written = ngrams(hyp, n)
        allowed = ngrams(choices[0], n)
        for ref in choices[1:]:
            allowed |= ngrams(ref, n)  # an n-gram counts at most as often as one reference has it
        matches.append((written & allowed).total())
        totals.append(written.total())
    lengths = sorted(len(ref) for ref in choices)  # Quirk: of two that are as near, sacreBLEU takes the shorter
    nearest = min(lengths, key=lambda length: abs(length - len(hyp)))
    return [*matches, *totals, nearest]


def bleu_of(rows: Sequence[list[int]] | np.ndarray) -> float:
    bleu_score, _, _ = bleu_parts(np.array(rows, int).reshape(-1, 9).sum(0))
    return bleu_score


def bleu_parts(counts: np.ndarray) -> tuple[float, list[float], float]:
    """BLEU, its four precisions and the brevity penalty, from the sum of those rows."""
    matches = counts[:4].tolist()
    totals = counts[4:8].tolist()
    brevity = brevity_penalty(hyp_length=totals[0], ref_length=int(counts[8]))
    if not any(matches):
        return 0.0, [0.0] * len(ORDERS), brevity

    precisions = []
    misses = 0
    for match, total in zip(matches, totals, strict=True):
        if match == 0:  # Quirk: "exp" smoothing. The first order without a match gets half of one, the next a quarter
            misses += 1
            match = 0.5**misses
        precisions.append(100 * match / total if total else 0.0)
    geometric_mean = math.prod(precisions) ** (1 / len(ORDERS))
    return brevity * geometric_mean, precisions, brevity


def brevity_penalty(hyp_length: int, ref_length: int) -> float:
    if hyp_length >= ref_length:
        return 1.0
    if hyp_length == 0:
        return 0.0
    return math.exp(1 - ref_length / hyp_length)


# ROUGE (Lin 2004): the harmonic mean of precision and recall, for one sentence. ROUGE-n counts the n-grams that both
# sides have, and ROUGE-L the words of their longest common subsequence.

def f_measure(common: int, hyp_size: int, ref_size: int) -> float:
    """2 P R / (P + R), where P = common / hyp_size and R = common / ref_size."""
    if common == 0:
        return 0.0
    return 100 * 2 * common / (hyp_size + ref_size)


def rouge_n(hyp: Tokens, ref: Tokens, n: int) -> float:
    check_sentences(hyp, ref)
    written = ngrams(hyp, n)
    wanted = ngrams(ref, n)
    return f_measure((written & wanted).total(), written.total(), wanted.total())


def rouge_l(hyp: Tokens, ref: Tokens) -> float:
    check_sentences(hyp, ref)
    row = [0] * (len(ref) + 1)  # row[j]: the longest common subsequence of the hypothesis so far and ref[:j]
    for word in hyp:
        above = row
        row = [0]
        for j, other in enumerate(ref):
            if word == other:
                row.append(above[j] + 1)
            else:
                row.append(max(above[j + 1], row[j]))
    return f_measure(row[-1], len(hyp), len(ref))


# TER (Snover et al. 2006): the edits that turn a sentence into its reference, per word of the reference. An edit
# inserts, deletes or replaces a word, or shifts a whole phrase. The best shifts can't be found quickly, so TER is
# whatever the greedy search of the program Tercom finds. Quirk: sacreBLEU copies that search and these limits.

TER_BEAM = 25          # cells on either side of the table's diagonal
TER_PHRASE = 10        # words in a shifted phrase
TER_DISTANCE = 50      # between a phrase's places in the two sentences
TER_CANDIDATES = 1000  # shifts that are tried for one sentence


def ter(hyps: Sequence[Tokens], refs: References) -> float:
    check_corpus(hyps, refs)
    return ter_rate([ter_counts(hyp, choices) for hyp, choices in zip(hyps, refs, strict=True)])


def ter_counts(hyp: Tokens, choices: Sequence[Tokens]) -> dict[str, float]:
    """With several references: the edits to the nearest one, and the length of the average one."""
    return dict(edits=min(ter_edits(hyp, ref) for ref in choices), length=fmean(len(ref) for ref in choices))


def ter_rate(counts: Sequence[dict[str, float]]) -> float:
    edits = sum(count["edits"] for count in counts)
    length = sum(count["length"] for count in counts)
    if length == 0:  # Quirk: against empty references, any word at all scores 100
        return 100.0 if edits else 0.0
    return 100 * edits / length


def ter_edits(hyp: Tokens, ref: Tokens) -> float:
    """Make the shift that saves the most edits for as long as one saves any. Each shift costs one edit."""
    check_sentences(hyp, ref)
    table = edit_table(hyp, ref)
    shifted = 0
    tried = 0
    while moves := list(shifts(hyp, ref, table)):
        tried += len(moves)
        if tried >= TER_CANDIDATES:
            break
        moved, moved_table = best_shift(hyp, ref, table, moves)
        if moved_table[-1][-1] >= table[-1][-1]:
            break
        hyp, table = moved, moved_table
        shifted += 1
    return shifted + table[-1][-1]


def edit_table(hyp: Tokens, ref: Tokens, known: Sequence[list[float]] = ()) -> Table:
    """Levenshtein's table: table[i][j] edits turn hyp[:i] into ref[:j]. It goes on from any rows that are `known`."""
    table: Table = list(known) or [list(range(len(ref) + 1))]
    for i in range(len(table), len(hyp) + 1):
        word = hyp[i - 1]
        above = table[-1]
        row = [math.inf] * (len(ref) + 1)
        for j in columns_in_beam(i, len(hyp), len(ref)):
            if j == 0:
                row[j] = i
                continue
            edits = above[j - 1] if word == ref[j - 1] else above[j - 1] + 1  # keep the word, or replace it
            if above[j] < edits:  # delete it
                edits = above[j] + 1
            if row[j - 1] < edits:  # insert the reference's word
                edits = row[j - 1] + 1
            row[j] = edits
        table.append(row)
    return table


def columns_in_beam(i: int, hyp_length: int, ref_length: int) -> range:
    """Quirk: only the cells near the diagonal are filled, and the end of the last row."""
    slope = ref_length / hyp_length
    centre = int(i * slope)
    beam = math.ceil(slope / 2 + TER_BEAM) if slope / 2 > TER_BEAM else TER_BEAM
    first = max(centre - beam, 0)
    if i == hyp_length:
        return range(first, ref_length + 1)
    return range(first, min(centre + beam, ref_length + 1))


def best_shift(hyp: Tokens, ref: Tokens, table: Table, moves: list[tuple[int, int, int]]) -> tuple[Tokens, Table]:
    """The sentence that the best of these moves makes, and its table."""
    tables = {}
    # Quirk: ties go to the longest phrase, then the earliest
    for start, length, to in sorted(moves, key=lambda move: (-move[1], move)):
        phrase = hyp[start:start + length]
        rest = hyp[:start] + hyp[start + length:]
        at = to - length if to > start + length else to  # the same place, once the phrase is out
        moved = rest[:at] + phrase + rest[at:]
        if tuple(moved) not in tables:
            tables[tuple(moved)] = edit_table(moved, ref, known=table[:min(start, at) + 1])
    best = min(tables, key=lambda sentence: tables[sentence][-1][-1])
    return list(best), tables[best]


def shifts(hyp: Tokens, ref: Tokens, table: Table) -> Iterator[tuple[int, int, int]]:
    """Moves (start, length, to) that take a misplaced phrase of the hypothesis to about where the reference has it."""
    hyp_right, ref_right, place = alignment(hyp, ref, table)
    for i, j, length in common_phrases(hyp, ref):
        is_right = all(hyp_right[i:i + length]) or all(ref_right[j:j + length])
        lands_in_itself = i < place[j + 1] <= i + length
        if is_right or lands_in_itself:
            continue
        for to in dict.fromkeys(place[j:j + length + 1]):
            yield i, length, to


def common_phrases(hyp: Tokens, ref: Tokens) -> Iterator[tuple[int, int, int]]:
    """Each (i, j, length) where the phrase at hyp[i] also stands at ref[j]."""
    for i, word in enumerate(hyp):
        for j, other in enumerate(ref):
            if word != other or abs(i - j) > TER_DISTANCE:
                continue
            for k in range(min(TER_PHRASE, len(hyp) - i, len(ref) - j)):
                if hyp[i + k] != ref[j + k]:
                    break
                yield i, j, k + 1


def alignment(hyp: Tokens, ref: Tokens, table: Table) -> tuple[list[bool], list[bool], list[int]]:
    """Walk back through the table: which words of each side need no edit, and the hyp[:place[j]] that meets ref[:j]."""
    hyp_right = [False] * len(hyp)
    ref_right = [False] * len(ref)
    place = [0] * (len(ref) + 1)
    i = len(hyp)
    j = len(ref)
    while i > 0 and j > 0:  # Quirk: ties go to the diagonal, then to deleting a word of the hypothesis
        place[j] = i
        same = hyp[i - 1] == ref[j - 1]
        cost = 0 if same else 1
        if table[i][j] == table[i - 1][j - 1] + cost:
            i -= 1
            j -= 1
            hyp_right[i] = same
            ref_right[j] = same
        elif table[i][j] == table[i - 1][j] + 1:
            i -= 1
        else:
            j -= 1
    return hyp_right, ref_right, place


# METEOR (Lavie and Agarwal 2007): link words that are equal, then those with one stem, then synonyms. The score is a
# mean of precision and recall over the links, less a penalty for each chunk that the links fall into.

METEOR_ALPHA = 0.9  # recall weighs 9 to 1
METEOR_BETA = 3
METEOR_GAMMA = 0.5  # the greatest penalty


class Thesaurus(Protocol):
    """WordNet, or anything else that knows synonyms."""

    def synonyms(self, word: str) -> set[str]: ...


def meteor(hyp: Tokens, ref: Tokens, wordnet: Thesaurus | None) -> float:
    check_sentences(hyp, ref)
    links = meteor_links(hyp, ref, wordnet)
    if not links:
        return 0.0
    f_mean = len(links) / (METEOR_ALPHA * len(ref) + (1 - METEOR_ALPHA) * len(hyp))
    chunks = 0
    for i, j in links.items():
        if links.get(i - 1) != j - 1:  # it doesn't go on from the link before, on both sides
            chunks += 1
    penalty = METEOR_GAMMA * (chunks / len(links)) ** METEOR_BETA
    return 100 * f_mean * (1 - penalty)


def meteor_links(hyp: Tokens, ref: Tokens, wordnet: Thesaurus | None) -> dict[int, int]:
    """From positions in the hypothesis to positions in the reference."""
    hyp_words = [word.lower() for word in hyp]
    ref_words = [word.lower() for word in ref]
    hyp_stems = [stem(word) for word in hyp_words]
    ref_stems = [stem(word) for word in ref_words]
    stages = [(hyp_words, ref_words, None),
              (hyp_stems, ref_stems, None),
              (hyp_stems, ref_stems, wordnet)]  # Quirk: NLTK looks up the synonyms of stems, not of words
    links: dict[int, int] = {}
    free = list(range(len(ref)))
    for ours, theirs, thesaurus in stages:
        for i in reversed(range(len(hyp))):  # Quirk: NLTK links from the right, and doesn't seek the fewest chunks
            if i in links:
                continue
            wanted = thesaurus.synonyms(ours[i]) if thesaurus else {ours[i]}
            fitting = [j for j in free if theirs[j] in wanted]
            if fitting:
                links[i] = fitting[-1]
                free.remove(fitting[-1])
    return links


# What is particular to paraphrases: a copy of the source scores well on all four, and so may the same words each time.

def ibleu(bleu_score: float, self_bleu: float) -> float:
    """Sun and Zhou 2012: BLEU, less a penalty for resembling the source."""
    return IBLEU_WEIGHT * bleu_score - (1 - IBLEU_WEIGHT) * self_bleu


def distinct(hyps: Sequence[Tokens], n: int) -> float:
    """Li et al. 2016: the share of n-grams that are different."""
    check_sentences(*hyps)
    grams = [tuple(hyp[i:i + n]) for hyp in hyps for i in range(len(hyp) - n + 1)]
    return 100 * len(set(grams)) / len(grams) if grams else 0.0


# The table of metrics. Every command's tables have a column for each line of it.

class Line(NamedTuple):
    """A sentence to score, and all that a metric may know of it."""
    hyp: Tokens
    refs: Sequence[Tokens]
    source: Tokens
    wordnet: Thesaurus | None = None


class Metric(NamedTuple):
    title: str
    of_line: Callable[[Line], Any]          # one sentence's score, or its counts
    of_all: Callable[[Any], float] = fmean  # the corpus's score, from a list of those
    needs_source: bool = False              # `score` isn't always given the sources

    def score(self, lines: Sequence[Line]) -> float:
        return self.of_all([self.of_line(line) for line in lines])


def by_sentence(title: str, metric: Callable[[Tokens, Tokens], float]) -> Metric:
    """For a function like `rouge_l`: the mean over the sentences, each against its best reference."""
    return Metric(title, lambda line: max(metric(line.hyp, ref) for ref in line.refs))


def by_corpus(title: str, metric: Callable[[Sequence[Tokens], References], float]) -> Metric:
    """For a function like `bleu`, which takes all the sentences at once."""
    return Metric(title, lambda line: line,
                  lambda lines: metric([line.hyp for line in lines], [line.refs for line in lines]))


def ibleu_counts(line: Line) -> tuple[list[int], list[int]]:
    return bleu_row(line.hyp, line.refs), bleu_row(line.hyp, [line.source])


def ibleu_of(counts: Sequence[tuple[list[int], list[int]]]) -> float:
    against_references, against_sources = zip(*counts, strict=True)
    return ibleu(bleu_of(against_references), bleu_of(against_sources))


METRICS = {  # by their names in JSON, and for --metrics
    "bleu": Metric("BLEU", lambda line: bleu_row(line.hyp, line.refs), bleu_of),
    "meteor": Metric("METEOR", lambda line: max(meteor(line.hyp, ref, line.wordnet) for ref in line.refs)),
    "rouge1": by_sentence("ROUGE-1", functools.partial(rouge_n, n=1)),
    "rouge2": by_sentence("ROUGE-2", functools.partial(rouge_n, n=2)),
    "rougeL": by_sentence("ROUGE-L", rouge_l),
    "ter": Metric("TER", lambda line: ter_counts(line.hyp, line.refs), ter_rate),
    "self_bleu": Metric("self-BLEU", lambda line: bleu_row(line.hyp, [line.source]), bleu_of, needs_source=True),
    "ibleu": Metric("iBLEU", ibleu_counts, ibleu_of, needs_source=True),
    "distinct1": by_corpus("dist-1", lambda hyps, _: distinct(hyps, 1)),
    "distinct2": by_corpus("dist-2", lambda hyps, _: distinct(hyps, 2)),
}


# From text to tokens

def tokenize_13a(text: str) -> Tokens:
    """WMT's tokeniser: ASCII punctuation stands alone, except apostrophes, hyphens and marks inside numbers."""
    for old, new in ("<skipped>", ""), ("-\n", ""), ("&quot;", '"'), ("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">"):
        text = text.replace(old, new)
    text = re.sub(r"""[!"#$%&()*+/:;<=>?@[\\\]^_`{|}~]""", r" \g<0> ", f" {text} ")
    text = re.sub(r"([^0-9])([.,])", r"\1 \2 ", text)  # a full stop or comma, unless a digit comes before it
    text = re.sub(r"([.,])([^0-9])", r" \1 \2", text)  # or after it
    return re.sub(r"(?<=[0-9])-", " - ", text).split()


# A string is a sequence too, so a wrong shape would give a score of letters.

def check_sentences(*sentences: Tokens) -> None:
    for sentence in sentences:
        if isinstance(sentence, str):
            raise ValueError(f'a sentence is a list of tokens, like ["the", "cat"], not the string {sentence!r:.40}. '
                             "To score strings, use paraphrase.measure(outputs, references).")


def check_corpus(hyps: Sequence[Tokens], refs: References) -> None:
    if len(refs) != len(hyps):
        raise ValueError(f"{len(hyps)} hypotheses but {len(refs)} references. There must be as many, line for line.")
    for hyp, choices in zip(hyps, refs, strict=True):
        if isinstance(hyp, str) or len(choices) == 0 or any(isinstance(ref, str) for ref in choices):
            raise ValueError('give tokens, and a list of references for each sentence: hyps = [["the", "cat"]] and '
                             f'refs = [[["the", "cat", "sat"]]]. Here a sentence is {hyp!r:.40} and its references '
                             f"{choices!r:.40}. To score strings, use paraphrase.measure(outputs, references).")


# Porter's stemmer (1980), for METEOR. Quirk: with NLTK's extensions.

def rules(text: str) -> dict[str, str]:
    """`a>b c>` as {"a": "b", "c": ""}."""
    return dict(rule.split(">") for rule in text.split())


IRREGULAR = rules("sky>sky skies>sky dying>die lying>lie tying>tie news>news innings>inning inning>inning "
                  "outings>outing outing>outing cannings>canning canning>canning howe>howe proceed>proceed "
                  "exceed>exceed succeed>succeed")
STEP_1A = rules("sses>ss ies>i ss>ss s>")
STEP_2 = rules("ational>ate tional>tion enci>ence anci>ance izer>ize bli>ble alli>al entli>ent eli>e ousli>ous "
               "ization>ize ation>ate ator>ate alism>al iveness>ive fulness>ful ousness>ous aliti>al iviti>ive "
               "biliti>ble fulli>ful")
STEP_3 = rules("icate>ic ative> alize>al iciti>ic ical>ic ful> ness>")
STEP_4 = rules("al> ance> ence> er> ic> able> ible> ant> ement> ment> ent> ou> ism> ate> iti> ous> ive> ize>")


def shape(word: str) -> str:
    """`c` for each consonant and `v` for each vowel. A `y` after a consonant is a vowel."""
    kinds = ""
    for letter in word:
        kinds += "v" if letter in "aeiou" or (letter == "y" and kinds.endswith("c")) else "c"
    return kinds


def syllables(word: str) -> int:
    """Porter's m: roughly, the syllables."""
    return shape(word).count("vc")


def ends_short(word: str) -> bool:
    """Like `hop`, which was `hope` before its ending."""
    return shape(word) == "vc" or (shape(word).endswith("cvc") and word[-1] not in "wxy")


def swap_suffix(word: str, step: dict[str, str], least: int) -> str:
    """Apply the first rule whose suffix fits, if the stem before it has `least` syllables or more."""
    for suffix, new in step.items():
        if word.endswith(suffix):
            base = word.removesuffix(suffix)
            return base + new if syllables(base) >= least else word
    return word


def without_ed_or_ing(word: str) -> str:
    """Porter's step 1b."""
    base = re.sub("(ed|ing)$", "", word)
    if word.endswith("ied"):
        return word[:-1] if len(word) == 4 else base
    if word.endswith("eed"):
        return swap_suffix(word, {"eed": "ee"}, 1)
    if base == word or "v" not in shape(base):
        return word
    if base[-2:] == base[-1] * 2 and shape(base)[-1] == "c":
        return base if base[-1] in "lsz" else base[:-1]
    if base.endswith(("at", "bl", "iz")) or (syllables(base) == 1 and ends_short(base)):
        return base + "e"
    return base


@functools.lru_cache(2**18)
def stem(word: str) -> str:
    """The stem of a lower-case word."""
    if word in IRREGULAR or len(word) <= 2:
        return IRREGULAR.get(word, word)
    word = word[:-1] if len(word) == 4 and word.endswith(("ies", "ied")) else swap_suffix(word, STEP_1A, 0)
    word = without_ed_or_ing(word)
    if word.endswith("y") and len(word) > 2 and shape(word)[-2] == "c":  # step 1c
        word = word[:-1] + "i"
    word = swap_suffix(word, {"alli": "al"}, 1)
    word = swap_suffix(word, {"ogi": "og"} if word.endswith("logi") else STEP_2, 1)
    word = swap_suffix(word, STEP_3, 1)
    word = swap_suffix(word, {"ion": ""} if word.endswith(("sion", "tion")) else STEP_4, 2)
    word = swap_suffix(word, {"e": ""}, 2 if ends_short(word[:-1]) else 1)  # step 5
    return word[:-1] if word.endswith("ll") and syllables(word[:-1]) > 1 else word


# Is a difference real?

LEAST_GROUPS = 30  # with fewer, the bootstrap's interval misses the truth far more often than one time in 20


def paired_bootstrap(a: Sequence[Tokens], b: Sequence[Tokens], refs: References, samples: int = 1000,
                     groups: Sequence[int] | None = None) -> dict[str, Any]:
    """Koehn 2004: BLEU(a) - BLEU(b) on test sets redrawn from this one, with a 95% interval and a two-sided p.

    Sentences with the same number in `groups` aren't independent, so they are drawn together. Without it, each is
    drawn alone. With too few groups, the interval and p are None.
    """
    _, group_of, sizes = np.unique(range(len(a)) if groups is None else groups, return_inverse=True, return_counts=True)
    counts_a = bleu_counts(a, refs)
    counts_b = bleu_counts(b, refs)

    def gain(drawn: np.ndarray) -> float:
        """On the test set that these groups make."""
        times = np.bincount(drawn, minlength=len(sizes))[group_of]  # how often it has each sentence
        bleu_a, _, _ = bleu_parts(times @ counts_a)
        bleu_b, _, _ = bleu_parts(times @ counts_b)
        return bleu_a - bleu_b

    effective = int(sizes.sum() ** 2 // (sizes**2).sum())  # Kish 1965: uneven groups are worth this many even ones
    result = dict(gain=gain(np.arange(len(sizes))), low=None, high=None, p=None, groups=effective)
    if effective < LEAST_GROUPS:
        return result
    rng = np.random.default_rng(0)
    gains = np.array([gain(rng.integers(len(sizes), size=len(sizes))) for _ in range(samples)])
    low, high = np.percentile(gains, [2.5, 97.5]).tolist()
    contrary = min(int((gains <= 0).sum()), int((gains >= 0).sum()))  # on the rarer side of zero
    return result | dict(low=low, high=high, p=min(2 * (contrary + 1) / (samples + 1), 1.0))
