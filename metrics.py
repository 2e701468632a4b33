"""BLEU, ROUGE, TER and METEOR as sacreBLEU, rouge-score and NLTK compute them, then iBLEU, distinct-n and significance.

A sentence is a list of tokens. `hyps` has a system's sentences, and `refs[i]` all the references of `hyps[i]`.
Scores are on the 0 to 100 scale. docs/metrics.md defines each one.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean, variance
from typing import Any

import numpy as np

from lexicon import WordNet, stem
from storage import UserError

Tokens = list[str]
References = Sequence[Sequence[Tokens]]
ORDERS = (1, 2, 3, 4)
IBLEU_WEIGHT = 0.8
TER_BEAM, TER_PHRASE, TER_DISTANCE, TER_CANDIDATES = 25, 10, 50, 1000  # the limits of Tercom's search, as in sacreBLEU
METEOR_ALPHA, METEOR_BETA, METEOR_GAMMA = 0.9, 3, 0.5


def tokenize_13a(text: str) -> Tokens:
    """WMT's tokeniser: ASCII punctuation stands alone, except apostrophes, hyphens and marks inside numbers."""
    for old, new in ("<skipped>", ""), ("-\n", ""), ("&quot;", '"'), ("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">"):
        text = text.replace(old, new)
    text = re.sub(r"""[!"#$%&()*+/:;<=>?@[\\\]^_`{|}~]""", r" \g<0> ", f" {text} ")
    text = re.sub(r"([^0-9])([.,])", r"\1 \2 ", text)
    text = re.sub(r"([.,])([^0-9])", r" \1 \2", text)
    return re.sub(r"(?<=[0-9])-", " - ", text).split()


def ngrams(tokens: Tokens, n: int) -> Counter[tuple[str, ...]]:
    return Counter(zip(*[tokens[i:] for i in range(n)], strict=False))


# BLEU (Papineni et al. 2002)

def bleu_counts(hyps: Sequence[Tokens], refs: References) -> np.ndarray:
    """A row for each sentence: four counts of matching n-grams, four of all n-grams, the nearest reference's length."""
    rows = []
    for hyp, choices in zip(hyps, refs, strict=True):
        matches = []
        for n in ORDERS:
            allowed = ngrams(choices[0], n)
            for ref in choices[1:]:
                allowed |= ngrams(ref, n)  # an n-gram counts at most as often as one reference has it
            matches.append((ngrams(hyp, n) & allowed).total())
        _, nearest = min((abs(len(ref) - len(hyp)), len(ref)) for ref in choices)
        rows.append([*matches, *(max(len(hyp) - n + 1, 0) for n in ORDERS), nearest])
    return np.array(rows, int).reshape(-1, 9)


def bleu_parts(counts: np.ndarray) -> tuple[float, list[float], float]:
    """BLEU, its four precisions and the brevity penalty, from the sum of those rows."""
    matches, totals, ref_length = counts[:4].tolist(), counts[4:8].tolist(), int(counts[8])
    brevity = 1.0 if totals[0] >= ref_length else math.exp(1 - ref_length / totals[0]) if totals[0] else 0.0
    precisions, misses = [], 0
    for match, total in zip(matches, totals, strict=True):
        misses += not match  # "exp" smoothing: the first order with no match gets half of one, the next a quarter
        precisions.append(100 * (match or 0.5**misses) / total if total and any(matches) else 0.0)
    return brevity * math.prod(precisions) ** (1 / len(ORDERS)), precisions, brevity


def bleu(hyps: Sequence[Tokens], refs: References) -> float:
    return bleu_parts(bleu_counts(hyps, refs).sum(0))[0]


def ibleu(bleu_score: float, self_bleu: float) -> float:
    """Sun and Zhou 2012: BLEU, less a penalty for resembling the source."""
    return IBLEU_WEIGHT * bleu_score - (1 - IBLEU_WEIGHT) * self_bleu


def distinct(hyps: Sequence[Tokens], n: int) -> float:
    """Li et al. 2016: the share of n-grams that are different."""
    grams = [gram for hyp in hyps for gram in ngrams(hyp, n).elements()]
    return 100 * len(set(grams)) / max(len(grams), 1)


# ROUGE (Lin 2004)

def f_measure(common: int, hyp_size: int, ref_size: int) -> float:
    return 200 * common / (hyp_size + ref_size) if common else 0.0


def rouge_n(hyp: Tokens, ref: Tokens, n: int) -> float:
    a, b = ngrams(hyp, n), ngrams(ref, n)
    return f_measure((a & b).total(), a.total(), b.total())


def rouge_l(hyp: Tokens, ref: Tokens) -> float:
    row = [0] * (len(ref) + 1)  # row[j]: the longest common subsequence of the hypothesis so far and ref[:j]
    for word in hyp:
        above, row = row, [0]
        for j, other in enumerate(ref):
            row.append(above[j] + 1 if word == other else max(above[j + 1], row[j]))
    return f_measure(row[-1], len(hyp), len(ref))


# TER (Snover et al. 2006)

def edit_table(hyp: Tokens, ref: Tokens, known: Sequence[list[float]] = ()) -> list[list[float]]:
    """table[i][j] edits turn hyp[:i] into ref[:j]. After any `known` rows, only a beam on the diagonal is filled."""
    table: list[list[float]] = list(known) or [list(range(len(ref) + 1))]
    slope = len(ref) / max(len(hyp), 1)
    beam = math.ceil(slope / 2 + TER_BEAM) if slope / 2 > TER_BEAM else TER_BEAM
    for i in range(len(table), len(hyp) + 1):
        above, row, word, centre = table[-1], [math.inf] * (len(ref) + 1), hyp[i - 1], int(i * slope)
        if centre <= beam:
            row[0] = i
        for j in range(max(centre - beam, 1), min(centre + beam, len(row)) if i < len(hyp) else len(row)):
            row[j] = min(above[j - 1] + (word != ref[j - 1]), above[j] + 1, row[j - 1] + 1)
        table.append(row)
    return table


def shifts(hyp: Tokens, ref: Tokens, table: list[list[float]]) -> Iterator[tuple[int, int, int]]:
    """Moves (start, length, to) that take a misplaced phrase of the hypothesis to about where the reference has it."""
    hyp_right, ref_right = [False] * len(hyp), [False] * len(ref)
    place = [0] * (len(ref) + 1)  # the edits align ref[:j] with hyp[:place[j]]
    i, j = len(hyp), len(ref)
    while j:  # walk back through the table. Ties go to the diagonal, then to dropping a word of the hypothesis
        place[j] = i
        if i and table[i][j] == table[i - 1][j - 1] + (hyp[i - 1] != ref[j - 1]):
            i, j = i - 1, j - 1
            hyp_right[i] = ref_right[j] = hyp[i] == ref[j]
        elif i and table[i][j] == table[i - 1][j] + 1:
            i -= 1
        else:
            j -= 1
    for i in range(len(hyp)):
        for j in range(max(i - TER_DISTANCE, 0), min(i + TER_DISTANCE + 1, len(ref))):
            n = 0
            while n < TER_PHRASE and i + n < len(hyp) and j + n < len(ref) and hyp[i + n] == ref[j + n]:
                n += 1
                if not (all(hyp_right[i:i + n]) or all(ref_right[j:j + n]) or i < place[j + 1] <= i + n):
                    yield from ((i, n, to) for to in dict.fromkeys(place[j:j + n + 1]))


def ter_edits(hyp: Tokens, ref: Tokens) -> float:
    """Make the shift that saves the most edits for as long as one saves any. Each shift costs one edit."""
    shifted = tried = 0
    table = edit_table(hyp, ref)
    while (moves := list(shifts(hyp, ref, table))) and (tried := tried + len(moves)) < TER_CANDIDATES:
        options = []
        for start, n, to in set(moves):
            rest, at = hyp[:start] + hyp[start + n:], to - n if to > start + n else to
            moved = rest[:at] + hyp[start:start + n] + rest[at:]
            edits = edit_table(moved, ref, table[:min(start, at) + 1])[-1][-1]
            options.append((edits, -n, start, to, moved))  # ties go to the longest phrase, then to the earliest
        edits, *_, moved = min(options)
        if edits >= table[-1][-1]:
            break
        hyp, table, shifted = moved, edit_table(moved, ref), shifted + 1
    return shifted + table[-1][-1]


def ter(hyps: Sequence[Tokens], refs: References) -> float:
    """The edits to each sentence's nearest reference, per word of its average reference."""
    edits = sum(min(ter_edits(hyp, ref) for ref in choices) for hyp, choices in zip(hyps, refs, strict=True))
    length = sum(fmean(map(len, choices)) for choices in refs)
    return 100 * edits / length if length else 100.0 * (edits > 0)


# METEOR (Lavie and Agarwal 2007), in NLTK's variant

def meteor(hyp: Tokens, ref: Tokens, wordnet: WordNet | None) -> float:
    words = [word.lower() for word in hyp], [word.lower() for word in ref]
    stems = [stem(word) for word in words[0]], [stem(word) for word in words[1]]
    links: dict[int, int] = {}  # from a position in the hypothesis to one in the reference
    free = list(range(len(ref)))[::-1]
    # Three stages, each from right to left. NLTK's third looks up the synonyms of stems, not of words.
    for (ours, theirs), thesaurus in (words, None), (stems, None), (stems, wordnet):
        for i in reversed(range(len(hyp))):
            if i not in links:
                wanted = thesaurus.synonyms(ours[i]) if thesaurus else (ours[i],)
                if (j := next((j for j in free if theirs[j] in wanted), None)) is not None:
                    links[i] = j
                    free.remove(j)
    if not links:
        return 0.0
    f_mean = len(links) / (METEOR_ALPHA * len(ref) + (1 - METEOR_ALPHA) * len(hyp))  # recall weighs 9 to 1
    chunks = sum(links.get(i - 1) != j - 1 for i, j in links.items())  # runs that are adjacent on both sides
    return 100 * f_mean * (1 - METEOR_GAMMA * (chunks / len(links)) ** METEOR_BETA)


# All together

def score(hyps: Sequence[Tokens], refs: References, sources: Sequence[Tokens] | None = None,
          wordnet: WordNet | None = None, tokens: str = "tok:none|case:mixed") -> dict[str, Any]:
    """Every metric, with a signature. `tokens` says in it how the caller made the tokens."""
    for name, other in ("references", refs), ("sources", sources):
        if other is not None and len(other) != len(hyps):
            raise UserError(f"{len(hyps)} hypotheses but {len(other)} {name}. There must be as many, line for line.")
    if not hyps:
        raise UserError("there is no sentence to score.")

    def mean_of_best(metric: Callable[..., float], *args: Any) -> float:
        return fmean(max(metric(hyp, ref, *args) for ref in choices) for hyp, choices in zip(hyps, refs, strict=True))

    bleu_score, precisions, brevity = bleu_parts(bleu_counts(hyps, refs).sum(0))
    result: dict[str, Any] = dict(bleu=bleu_score, precisions=precisions, brevity_penalty=brevity)
    result |= dict(rouge1=mean_of_best(rouge_n, 1), rouge2=mean_of_best(rouge_n, 2), rougeL=mean_of_best(rouge_l),
                   ter=ter(hyps, refs), meteor=mean_of_best(meteor, wordnet),
                   distinct1=distinct(hyps, 1), distinct2=distinct(hyps, 2))
    if sources is not None:
        result["self_bleu"] = bleu(hyps, [[source] for source in sources])
        result["ibleu"] = ibleu(result["bleu"], result["self_bleu"])
    count = len(refs[0]) if len(set(map(len, refs))) == 1 else "var"
    variant = "nltk-wordnet3.0" if wordnet else "nltk-nosynonyms"
    return result | {"signature": f"{tokens}|smooth:exp|nrefs:{count}|meteor:{variant}|ibleu:{IBLEU_WEIGHT}"}


# Is a difference real?

def paired_bootstrap(a: Sequence[Tokens], b: Sequence[Tokens], refs: References,
                     samples: int = 1000) -> dict[str, float]:
    """Koehn 2004: BLEU(a) - BLEU(b) on test sets redrawn from this one, with a 95% interval and a two-sided p."""
    counts, rng = np.hstack([bleu_counts(a, refs), bleu_counts(b, refs)]), np.random.default_rng(0)

    def gain(times: np.ndarray) -> float:
        total = times @ counts
        return bleu_parts(total[:9])[0] - bleu_parts(total[9:])[0]

    gains = np.array([gain(np.bincount(rng.integers(len(a), size=len(a)), minlength=len(a))) for _ in range(samples)])
    low, high = np.percentile(gains, [2.5, 97.5]).tolist()
    contrary = int(min((gains <= 0).sum(), (gains >= 0).sum()))
    return dict(gain=gain(np.ones(len(a), int)), low=low, high=high, p=min(1.0, 2 * (contrary + 1) / (samples + 1)))


def welch(a: Sequence[float], b: Sequence[float]) -> float:
    """The two-sided p of Welch's t-test: could two sets of seeds, of two or more each, have the same mean?"""
    gap = abs(fmean(a) - fmean(b))
    error, freedom = welch_error(a, b)
    if error == 0:
        return 1.0 if gap == 0 else 0.0
    return student_tails(gap / error, freedom)


def welch_interval(a: Sequence[float], b: Sequence[float]) -> tuple[float, float]:
    """The 95% interval of mean(a) - mean(b): the differences that Welch's test doesn't reject."""
    error, freedom = welch_error(a, b)
    too_small, too_large = 1.9, 12.8  # the t whose tails hold 5% is 12.71 at one degree of freedom, and falls to 1.96
    while too_large - too_small > 1e-8:
        t = (too_small + too_large) / 2
        if student_tails(t, freedom) > 0.05:
            too_small = t
        else:
            too_large = t
    gap = fmean(a) - fmean(b)
    return gap - too_large * error, gap + too_large * error


def welch_error(a: Sequence[float], b: Sequence[float]) -> tuple[float, float]:
    """The standard error of mean(a) - mean(b), and its degrees of freedom by Welch and Satterthwaite."""
    noise_a = variance(a) / len(a)  # the variance of a's mean
    noise_b = variance(b) / len(b)
    noise = noise_a + noise_b
    if noise == 0:
        return 0.0, len(a) + len(b) - 2
    freedom = noise**2 / (noise_a**2 / (len(a) - 1) + noise_b**2 / (len(b) - 1))
    return math.sqrt(noise), freedom


def student_tails(t: float, freedom: float) -> float:
    """The chance that Student's distribution falls beyond -t or t."""
    # With t = sqrt(freedom) / tan(angle), the density is proportional to sin(angle) ** (freedom - 1).
    def area(angle: float) -> float:
        middles = angle * (np.arange(200_000) + 0.5) / 200_000
        return angle * float((np.sin(middles) ** (freedom - 1)).mean())

    return area(math.atan2(math.sqrt(freedom), t)) / area(math.pi / 2)
