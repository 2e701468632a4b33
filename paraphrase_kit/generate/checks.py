"""Does a paraphrase keep the meaning?"""

import re
from collections import Counter
from collections.abc import Sequence

from paraphrase_kit.corpus.words import ENDS

# Keeping the meaning. A small model's slips are too many to list, so we list what is safe instead. A paraphrase has
# its source's content words, and differs from it only in wordings that SAME_SENSE counts as one. It knows only English.

def listed(words: str) -> frozenset[str]:
    return frozenset(words.split())


ARTICLES = listed("a an the")
AUXILIARIES = listed("am is are was were be do does did can could should would will shall may might must")
QUESTION_WORDS = listed("what which who whom whose when where why how")
PERSONS = listed("i me my we us our you your he him his she her they them their")
DIRECTIONS = listed("from to into with than before after")
NEGATIONS = listed("not no never without nothing nobody none neither nor nowhere")
PUNCTUATION = listed(". , ? !")
# The words that a paraphrase may add or drop, and among them those that frame a question. Any other is a content word.
FRAME_WORDS = listed("do does can could should would will what which really actually exactly")
FREE_WORDS = FRAME_WORDS | ARTICLES | PUNCTUATION | listed("is are of for on about by some any that")
FUNCTION_WORDS = FREE_WORDS | AUXILIARIES | QUESTION_WORDS | PERSONS | DIRECTIONS | listed("in at it there not")
CONTRACTIONS = {"ca": "can", "wo": "will", "n't": "not", "nt": "not", "'m": "am", "'re": "are", "'ll": "will",
                "'d": "would", "'ve": "have"}
# The forms that a search counts as one word.
ONE_WORD = CONTRACTIONS | {"meaning": "mean", "meant": "mean", "anybody": "anyone", "somebody": "someone"}
OUTSTANDING = r"(?:\w{2,}est|best|most|top|worst|good|favou?rite)"
# Each pattern, and the usual wording of what it matches. They apply in order, to words with a space on either side.
SAME_SENSE = [
    # A condition may come first or last, and commas don't count.
    (r"^ ((?:if|when|in|as|with|after) [^,]+) , ((?:what|which|how|why|where|can|should|is) [^,?]+) ", r" \2 \1 "),
    (r" ,(?= )| [.?!](?= $)", ""),
    # Emphasis
    (r"^ (what|why|how|where) exactly (?=is|are|was|do|did|can|should|will|would|happen)(?!.* exactly )", r" \1 "),
    (r" actually ", " really "),
    (r"^ (do|does|is|are|can|will|should) (i|we|you|it|there) really (?!.* really )", r" \1 \2 "),
    (r" (any|some)body ", r" \1one "),
    # How can I, how do I
    (r" (how|where) (?:can|could|should|would) (?=(?:i|we|you) (?!not |be |have ))", r" \1 do "),
    (r" (how|where) (?:can|could|should|would) (?=(?:one|someone|a person) (?!not |be |have ))", r" \1 does "),
    (r"^ what (?:can|could|should) (?=(?:i|we) do )", " what do "),
    (r"^ (what |how (?:many|much|long) (?:\w+ )?|)could (?!.* have )", r" \1can "),
    (r"^ what would (?=be |happen )", " what will "),
    (r"^ why (is|are|do|does|did|has|have|can) not (i|we|you|it|(?:my|the) \w+) ", r" why \1 \2 not "),
    # Which is the best X, what X is best, what are some X
    (r"^ (?:what|which) (\w+(?: \w+)?) (is|are) (?:the )?(best|\w{3,}est) (?=for |to |in |under |$)",
     r" what \2 the \3 \1 "),
    (rf"^ which (?=(?:is|are|was|were) (?:some |(?:the|your) {OUTSTANDING} ))", " what "),
    (r"^ which (?!one|of)(?=\w+(?: \w+)? (?:should|can|do|does|is|are) (?:i|we|you|the) )", " what "),
    (r"^ what (are|were) (?:some of the|some(?! of| best| most)) ", r" what \1 the "),
    (r"^ what are some of (?=your )", " what are "),
    (r"^ is there (?:any|an) (?!one )", " is there a "),
    (r"^ what (?:does (.+) mean|is the meaning of (?!life )(.+)|is meant by (.+)) $", r" what does \1\2\3 mean "),
    # Small words
    (r" (think|believe|true|say) that (?=(?:i|we|you|he|she|they|there|the) )", r" \1 "),
    (r" (think|thinks) about ", r" \1 of "),
    (r" (books?|blogs?|articles?|views?|opinions?|thoughts|information|advice|ideas) about ", r" \1 on "),
    (r" (tips|advice) for (?=\w+ing )", r" \1 on "),
    (r"(?<= the )((?:\w+ )?(?:reasons?|price|cost|treatment|syllabus|scope|salary|status|limit|cut off)) for ",
     r"\1 of "),
]
BETWEEN = re.compile(r"( (?:differences?|similarities|relationship) between )(.+) and (.+) $")  # in either order


def in_full(words: Sequence[str]) -> list[str]:
    """The words without their contractions: `ca n't` is `can not`, and `what 's` is `what is`."""
    found = []
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        if word == "'s" and before in QUESTION_WORDS | listed("it that there he she"):
            word = "is"
        is_cut_off = word in ("ca", "wo") and after not in ("n't", "nt")
        is_misspelt = word == "n't" and before in ("can", "will")
        found.append(word if is_cut_off or is_misspelt else CONTRACTIONS.get(word, word))
    return found


def quotas(source: Sequence[str], free: frozenset[str]) -> Counter[str]:
    """How often a search has to write each word that isn't free, in the form that ONE_WORD gives it."""
    words = [ONE_WORD.get(word, word) for word in in_full(source) if word != "'s"]
    return Counter(word for word in words if word not in free)


def usual_wording(words: Sequence[str]) -> list[str]:
    """One wording for all the sentences that we know to mean the same."""
    text = f" {' '.join(words)} "
    for wording, usual in SAME_SENSE:
        text = re.sub(wording, usual, text)
    text = BETWEEN.sub(lambda found: found[1] + " and ".join(sorted([found[2], found[3]])) + " ", text)
    return text.split()


def is_question(words: Sequence[str]) -> bool:
    """By its last mark, or without one by its first words."""
    if words and words[-1] in ENDS:
        return words[-1] == "?"
    first, second, *_ = [*words, "", ""]
    is_command = first == "be" or (first, second) == ("do", "not")
    return first in QUESTION_WORDS | AUXILIARIES | listed("has have") and not is_command


def content_words(words: Sequence[str]) -> list[str]:
    return [word for word in words if word not in FREE_WORDS]


def anchored(words: Sequence[str], kind: frozenset[str]) -> list[list[str]]:
    """Each word of this kind, with the content word that it stands before."""
    content = content_words(words)
    return sorted(content[i:i + 2] for i, word in enumerate(content) if word in kind)


def fault(source: Sequence[str], output: Sequence[str]) -> str | None:
    """The name of the first check that a paraphrase fails, if any. Both are lower-case tokens."""
    source = in_full(source)
    output = in_full(output)
    slight = ARTICLES | PUNCTUATION
    if [word for word in source if word not in slight] == [word for word in output if word not in slight]:
        return "same"
    if is_question(source) != is_question(output):
        return "question"

    before = usual_wording(source)
    after = usual_wording(output)
    for name, kind in ("negation", NEGATIONS), ("person", PERSONS), ("direction", DIRECTIONS):
        if anchored(before, kind) != anchored(after, kind):
            return name
    if sorted(content_words(before)) != sorted(content_words(after)):
        return "words"
    if content_words(before) != content_words(after):
        return "order"
    return None if before == after else "grammar"
