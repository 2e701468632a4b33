"""Lab 3: BLEU and ROUGE-L."""

from labs.grader.checking import Answer, Replies, Reply, Task, WrongAnswer, call
from labs.grader.random_inputs import RANDOM, WORDS, sizes, tokens


def translation() -> tuple[list[str], list[list[str]]]:
    """A short hypothesis that repeats itself, and two references that share a start with it."""
    start = tokens(4)
    hyp = start + start[:2] + tokens(RANDOM.randint(0, 2))
    return hyp, [start + tokens(RANDOM.randint(1, 9)) for _ in range(2)]


def check_precision(precision: Answer) -> Replies:
    """An n-gram counts at most as often as the reference has it. Divide by the number of the hypothesis's n-grams."""
    hyp, (ref, _) = translation()
    hyp += hyp[:4]
    for n in 1, 2:
        yield Reply(f"precision({hyp}, {ref}, {n})", call(precision, hyp, ref, n))


def check_break_even(break_even: Answer) -> Replies:
    """Copying has a self-BLEU of 100. Write w * BLEU - (1 - w) * self-BLEU for both systems, and solve for w."""
    bleu, self_bleu, copy_bleu = RANDOM.randint(10, 25), RANDOM.randint(20, 60), RANDOM.randint(26, 40)
    got = call(break_even, bleu=bleu, self_bleu=self_bleu, copy_bleu=copy_bleu)
    yield Reply(f"break_even({bleu}, {self_bleu}, {copy_bleu})", got)


def check_clipped_matches(clipped_matches: Answer) -> Replies:
    """An n-gram's limit is its highest count in any one reference, not the sum. Counter has | and & for this."""
    hyp, refs = translation()
    hyp += hyp[:4]
    refs[1] += hyp[-6:-2]  # so that the second reference has something that the first may lack
    for n in 1, 2, 3, 4:
        yield Reply(f"clipped_matches({hyp}, {refs}, {n})", call(clipped_matches, hyp, refs, n))


def check_brevity_penalty(brevity_penalty: Answer) -> Replies:
    """Sum the lengths over the corpus first. Each hypothesis takes the reference nearest in length, and the shorter of
    two that are as near. Writing too much earns no bonus."""
    corpora = [[[5, 2, 7], [8, 9, 4]], [[9, 4, 6]], [[4, 5, 3], [3, 9, 12]], [sizes(3) for _ in range(4)], [[0, 3]]]
    for lengths in corpora:
        hyps = [tokens(row[0]) for row in lengths]
        refs = [[tokens(length) for length in row[1:]] for row in lengths]
        what = f"For the lengths {lengths}, each [hypothesis, references...], the result"
        yield Reply(what, call(brevity_penalty, hyps, refs))


def check_bleu(bleu: Answer) -> Replies:
    """Sum the matches and the totals over the corpus before you divide: it is no mean of sentences' scores. Take the
    geometric mean of the four precisions. A sentence of two words has no 4-grams, not -1."""
    rows = [translation() for _ in range(5)]
    hyps = [hyp for hyp, _ in rows]
    refs = [choices for _, choices in rows]
    yield Reply("The result", call(bleu, hyps, refs))
    yield Reply("With one very short hypothesis, the result", call(bleu, [*hyps, tokens(2)], [*refs, [tokens(30)]]))
    yield Reply("With no matching 2-gram, the result", call(bleu, [list(WORDS)], [[WORDS[::-1]]]))


def check_lcs_length(lcs_length: Answer) -> Replies:
    """The common words keep their order, but need not be neighbours. Fill a table for each pair of prefixes: equal last
    words add 1 to the diagonal cell, and otherwise take the larger of the cells above and to the left."""
    for a, b in (tokens(6), tokens(9)), (tokens(8), tokens(5)), ([], tokens(3)), (tokens(3), []):
        yield Reply(f"lcs_length({a}, {b})", call(lcs_length, a, b))


def check_long_lcs_length(lcs_length: Answer) -> Replies:
    """Two sentences of 100 tokens have about 10,000 pairs of prefixes. Work out each pair's answer once, and keep it in
    a table: plain recursion works it out over and over."""
    yield Reply("For two sentences of 100 tokens, the result", call(lcs_length, tokens(100), tokens(100)))


def check_rouge_l(rouge_l: Answer) -> Replies:
    """Precision divides the common length by the hypothesis's, and recall by the reference's. Return their harmonic
    mean, from 0 to 100, and 0 where nothing is common."""
    for hyp, ref in (tokens(5), tokens(8)), (["dog"], tokens(3)):
        yield Reply(f"rouge_l({hyp}, {ref})", call(rouge_l, hyp, ref))
    hint = "Either sentence may be empty, or both. Then nothing is common, and the score is 0."
    for hyp, ref in ([], tokens(3)), (tokens(3), []), ([], []):
        try:
            got = call(rouge_l, hyp, ref)
        except ZeroDivisionError:
            raise WrongAnswer(f"rouge_l({hyp}, {ref}) divides by zero.", hint) from None
        yield Reply(f"rouge_l({hyp}, {ref})", got, hint)


WARM_UPS = {
    "precision": Task(check_precision),
    "break_even": Task(check_break_even),
}
TASKS = {
    "clipped_matches": Task(check_clipped_matches),
    "brevity_penalty": Task(check_brevity_penalty),
    "bleu": Task(check_bleu, uses=("clipped_matches", "brevity_penalty")),
    "lcs_length": Task(check_lcs_length, large=check_long_lcs_length),
    "rouge_l": Task(check_rouge_l, uses=("lcs_length",)),
}
