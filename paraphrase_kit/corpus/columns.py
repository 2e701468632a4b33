"""Which column of a table holds what.

A column is taken for sentences only if it holds sentences, and a column that could be a label or a score is used or
named. Where two readings are possible, the error shows the --columns that settles it.
"""

import ast
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from paraphrase_kit.messages import UserError, quoted
from paraphrase_kit.text.cleaning import is_missing

# What a cell holds

TRUTHS = {"true": True, "yes": True, "y": True, "false": False, "no": False, "n": False}
FINAL_MARK = re.compile(r"[.?!\u3002\uff1f\uff01][\"'\u201d\u2019)]?\s*$")
LETTER = re.compile(r"[^\W\d_]")
UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{4}")  # Thai, Lao, Japanese, Chinese
IDENTIFIER = re.compile(r"[\d_/\\@[]|\.\w")  # val2014, a.jpg, en_GB
RATIO = re.compile(r"\(?[\d., ]+(%|/ ?\d+|\))\s*")  # 80%, 4/5, (4, 1)
STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
STRING_LIST = re.compile(rf"\s*\[\s*(?:{STRING}[\s,]*+)*+\]\s*")


def number(cell: str) -> float | None:
    try:
        return float(cell.strip().replace(",", "."))
    except ValueError:
        return None


def truth(cell: str) -> bool | None:
    value = number(cell)
    if value in (0, 1):
        return value == 1
    return TRUTHS.get(cell.strip().lower())


def members(cell: str) -> list[str]:
    """The strings of a cell that is a list, as JSON, Python or NumPy writes it. Any other cell is its only member."""
    if STRING_LIST.fullmatch(cell):
        with suppress(ValueError):
            return json.loads(cell)
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(string) for string in re.findall(STRING, cell)]
    return [cell]


def is_short(cell: str) -> bool:
    """Could it be a heading, a name or a tag?"""
    return len(cell.split()) <= 3 and not FINAL_MARK.search(cell) and not UNSPACED_SCRIPT.search(cell)


def is_sentence(cell: str) -> bool:
    """`Hello!` and `book a flight` are. `quora`, `Ada Lovelace` and `5 May 2020` are not."""
    if UNSPACED_SCRIPT.search(cell):
        return True
    chunks = cell.split()
    words = [chunk for chunk in chunks if LETTER.search(chunk) and not re.search(r"\d", chunk)]
    if FINAL_MARK.search(cell):
        return len(words) >= 1
    if is_short(cell) and cell.istitle():
        return False
    return len(words) >= 2 and len(words) > len(chunks) / 3


def filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if not is_missing(cell)]


def share(votes: Iterable[object]) -> float:
    counted = [bool(vote) for vote in votes]
    return counted.count(True) / max(len(counted), 1)


# What a column holds. The patterns are for names in lower case, without spaces or punctuation.

TEXT = "(question|sentence|sent|text|caption|phrase|string|utterance|q|s)"
SOURCE = re.compile(f"{TEXT}[1a]?|(source|src|original|input|anchor){TEXT}?")
TARGET = re.compile(f"{TEXT}[2-9b]|(target|tgt|trg|paraphrase[ds]?|output|rewrite|positive){TEXT}?|ref(erence)?s?")
REFERENCE = re.compile("ref(erence)?s?")  # beside `candidate` it is the source, and beside `source` the target
LABEL = re.compile("(is)?(duplicate|paraphrase|same|similar|equivalent|match|correct|valid|good|ok|keep)|"
                   "(noisy|gold|binary|human)?labels?|quality|gold|class|target|y")  # 1 means keep
VERDICT = re.compile(".*(label|score|rating|similar|related|judg|verdict|entail|quality|duplicate|confidence).*")
VERDICT_WORD = re.compile("(not?n?a?|un|in|dis)?(paraphrase|duplicate|entailment|equivalent|same|similar|related|"
                          "correct|valid|match)|neutral|contradiction|different|good|bad|pos(itive)?|neg(ative)?|"
                          "accept(ed)?|reject(ed)?")
IDS = ("id", "testid", "index")  # as Quora's files without labels have them
ASIDE = re.compile("|unnamed0|no|nr|num|number|row|line|"
                   "year|date|time|timestamp|version|split|fold|set|.*lang(uage)?|locale|source|origin|dataset|corpus|"
                   "file|url|topic|category|domain|genre|intent|tags?|author|user|name|annotator|model|notes?|"
                   "comments?|remarks?")
COUNTER = re.compile(r"(.*[\W_]|.*[a-z](?=[A-Z])|.?)"  # for a name as it is written: pair_id, pairId, qid1, not invalid
                     r"(?i:id|idx|index|len|length|count|words|tokens|chars)[\W_]*[12abAB]?\W*")
PARANMT = "paranmt"  # in --columns, for a third column that holds ParaNMT's scores


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def is_named(name: str | None, *patterns: re.Pattern[str]) -> bool:
    return name is not None and any(pattern.fullmatch(plain(name)) for pattern in patterns)


def names_a_pair(cells: list[str]) -> bool:
    return any(is_named(cell, SOURCE) for cell in cells) and any(is_named(cell, TARGET) for cell in cells)


@dataclass
class Column:
    position: int  # from 0
    name: str | None  # None in a table without a header
    cells: list[str]  # in the first rows

    def title(self) -> str:
        """What --columns calls it."""
        name = (self.name or "").strip()
        if LETTER.search(name) and not name.startswith("-"):
            return name
        return str(self.position + 1)

    def holds_sentences(self) -> bool:
        texts = [text for cell in filled(self.cells) for text in members(cell)]
        repeats = len(set(texts)) <= len(texts) / 2
        is_other = self.is_aside() or is_named(self.name, LABEL, VERDICT)
        is_other = is_other and not is_named(self.name, SOURCE, TARGET)
        if all(map(is_short, texts)) and (repeats or is_other):  # tags, like `home cooking`
            return False
        if repeats and is_other and not any(map(FINAL_MARK.search, texts)):  # `report a lost card` under `intent`
            return False
        return share(map(is_sentence, texts)) >= 1 / 3

    def holds_words(self) -> bool:
        """As a list of synonyms does. Ids, the names of files and the like are none."""
        if not filled(self.cells) or self.holds_numbers() or self.holds_truths():
            return False
        is_other = self.is_aside() or share(map(IDENTIFIER.search, self.cells)) > 0.5
        return is_named(self.name, SOURCE, TARGET) or not is_other

    def holds_numbers(self) -> bool:
        return share(number(cell) is not None for cell in filled(self.cells)) > 0.5

    def holds_truths(self) -> bool:
        """1 and 0, or the like. Among scores, a 1 doesn't mean yes."""
        cells = filled(self.cells)
        scores = share(number(cell) not in (None, 1, 0, -1) for cell in cells)
        truths = share(truth(cell) is not None or number(cell) == -1 for cell in cells)
        return truths > 0.5 and scores <= 0.01

    def counts_rows(self) -> bool:
        values = [int(cell) for cell in self.cells if re.fullmatch(r"\s*[0-9]{1,18}\s*", cell)]
        rises = len(values) == len(self.cells) and all(a < b for a, b in pairwise(values))
        return rises and (len(values) > 5 or self.position == 0)

    def is_aside(self) -> bool:
        """Does its name say that it is no label, as `id` and `notes` do? pandas leaves the first column's empty."""
        if not self.name:
            return self.name == "" and self.position == 0
        is_known = is_named(self.name, ASIDE) or bool(COUNTER.fullmatch(self.name))
        return is_known and not is_named(self.name, LABEL, VERDICT)

    def could_judge(self) -> bool:
        """Could it say which rows are paraphrases: by its name, or by small numbers or a few kinds of value?"""
        if self.holds_sentences():  # `they mean the same` under `verdict`, but no further paraphrase
            return is_named(self.name, LABEL, VERDICT) and not is_named(self.name, SOURCE, TARGET)
        if self.is_aside():
            return False
        if is_named(self.name, LABEL, VERDICT) or self.holds_truths():
            return True
        cells = filled(self.cells)
        if self.holds_numbers():  # greater ones are ids, years or counts
            return share(abs(number(cell) or 0) <= 100 for cell in cells) > 0.9 and not self.counts_rows()
        kinds = {plain(cell) or cell.strip() for cell in self.cells}
        if any(map(VERDICT_WORD.fullmatch, kinds)):
            return len(kinds) <= 5
        if kinds <= {"train", "dev", "val", "validation", "test"}:
            return False
        is_few = 2 <= len(kinds) <= 3 and len(kinds) < len(self.cells)
        return is_few or share(map(RATIO.fullmatch, cells)) > 0.5


# Which column is what

@dataclass
class Layout:
    source: Column
    target: Column
    label: Column | None = None
    least: float | None = None  # with LABEL>=4, the least value of the label that keeps a row
    score: Column | None = None  # ParaNMT's
    steady: list[Column] = field(default_factory=list)  # passed over since the first rows all agree in them

    def keeps(self, label: str) -> bool | None:
        """Does this label keep its row? None if it can't be read."""
        if self.least is None:
            return truth(label)
        value = number(label)
        return None if value is None else value >= self.least

    def describe(self, found: list[Column]) -> str:
        roles = {"source": self.source, "target": self.target, "label": self.label, "score": self.score}
        text = ", ".join(f"{role} = {column.title()}" for role, column in roles.items() if column)
        if self.least is not None:
            text += f" (at least {self.least:g})"
        unused = [column.title() for column in found if column not in roles.values() and filled(column.cells)]
        if unused:
            text += "; not used: " + ", ".join(unused)
        return text


def as_told(found: list[Column], where: str, words: Sequence[str]) -> Layout:
    """The layout that --columns gives."""
    def look_up(word: str) -> Column:
        for column in found:
            is_its_name = column.name is not None and plain(column.name) == plain(word)
            if word == str(column.position + 1) or (is_its_name and not word.isdigit()):
                return column
        raise UserError(f"{where}: no column {word}. There are: {listing(found)}")

    layout = Layout(look_up(words[0]), look_up(words[1]))
    source, target = layout.source, layout.target
    if source.holds_sentences() and filled(target.cells) and not target.holds_sentences():
        raise only_labels(where, target)
    if target.holds_sentences() and filled(source.cells) and not any(map(is_sentence, source.cells)):
        raise only_labels(where, source)
    if list(words[2:]) == [PARANMT]:
        layout.score = look_up("3")
    elif len(words) == 3:
        word, sign, least = words[2].partition(">=")
        label = layout.label = look_up(word.strip())
        if sign:
            layout.least = number(least)
            if layout.least is None or (filled(label.cells) and not label.holds_numbers()):
                raise UserError(f"{where}: {words[2]} needs a column of numbers before >=, and a number after it.")
        elif filled(label.cells) and not label.holds_truths():
            raise unclear_label(where, layout, [label])
    return layout


def as_found(found: list[Column], where: str) -> Layout:
    """The layout that the rule gives."""
    layout = Layout(*find_pair(found, where))
    others = [column for column in found if column not in (layout.source, layout.target)]
    judges = [column for column in others if column.could_judge()]
    labels = [column for column in judges if column.holds_truths() and is_named(column.name, LABEL)]
    if len(labels) == 1:
        layout.label = labels[0]
    elif len(judges) == 1 and is_plain_label(judges[0]):
        layout.label = judges[0]
    elif judges:
        raise unclear_label(where, layout, judges)
    elif plain(layout.source.title()) == "question1" and any(plain(column.title()) in IDS for column in others):
        raise UserError(f"{where}: there are no labels, as in Kaggle's test.csv, so the pairs aren't known to be "
                        f"paraphrases. Use train.csv, or vouch for them with {flag(layout.source, layout.target)}")
    else:
        layout.steady = [column for column in others if len(set(column.cells)) == 1 and not column.is_aside()]
    return layout


def find_pair(found: list[Column], where: str) -> tuple[Column, Column]:
    sentences = [column for column in found if column.holds_sentences()]
    texts = sentences or [column for column in found if column.holds_words()]
    sources = [column for column in texts if is_named(column.name, SOURCE)]
    targets = [column for column in texts if is_named(column.name, TARGET)]
    if len(sources) == len(targets) == 1:
        source, target = sources[0], targets[0]
    elif len(texts) == 2:
        source, target = texts
        if sources == [target] or (targets == [source] and not is_named(source.name, REFERENCE)):
            source, target = target, source
    elif len(sentences) > 2:
        likely = sources[:1] + targets[:1] if sources and targets else texts[:2]
        raise UserError(f"{where}: can't tell which of these columns hold the pair: {listing(texts)}. "
                        f"Name or number the source and the target, as in {flag(*likely)}")
    else:
        count = f"only the column {sentences[0].title()} holds" if sentences else "no column holds"
        raise UserError(f"{where}: {count} sentences, and a pair needs two. The columns are: {listing(found)}. "
                        "If two of them are the pair, give --columns SOURCE TARGET. If not, save a pair in each row.")
    if share(map(STRING_LIST.fullmatch, filled(source.cells))) > 0.5:
        raise UserError(f"{where}: the column {source.title()} holds lists, and a source is one string. If they are "
                        f"tokens, join them. To pair each member with each target, give {flag(source, target)}")
    return source, target


def is_plain_label(column: Column) -> bool:
    """Is it safe to keep the rows marked 1? Under a name like `is_spam` it isn't, nor where 0, 1 may count rows."""
    if all(map(truth, column.cells)):
        return True
    return column.name is None and column.holds_truths() and not column.counts_rows()


# Saying so

def flag(*columns: Column, ending: str = "") -> str:
    words = [column.title() for column in columns]
    words[-1] += ending
    return "--columns " + " ".join(map(quoted, words))


def listing(columns: list[Column]) -> str:
    """Each column's title, with the start of its first cell."""
    shown = [f"{column.title()[:30]} ({''.join(filled(column.cells)[:1]).strip()[:30]})" for column in columns[:12]]
    return ", ".join(shown)


def only_labels(where: str, column: Column) -> UserError:
    return UserError(f"{where}: the column {listing([column])} holds labels, and a pair is two sentences with one "
                     "meaning. Make pairs of the sentences that share a label, or name another column.")


def unclear_label(where: str, layout: Layout, judges: list[Column]) -> UserError:
    pair = layout.source, layout.target
    judge = max(judges, key=lambda column: (is_named(column.name, LABEL, VERDICT), column.holds_truths(),
                                            column.holds_numbers()))
    if judge.holds_truths():
        cure = f"To keep the rows where it is 1 or true, give {flag(*pair, judge)}"
    elif judge.holds_numbers():
        top = max(number(cell) or 0 for cell in judge.cells)
        example = flag(*pair, judge, ending=f">={0.8 * top:.2g}")
        cure = f"To keep the rows from some score up, give for example {example}"
        if judge.position == 2 and top <= 1.01:
            cure += f"\nIf this is ParaNMT, give {flag(*pair)} {PARANMT} for paper A's filter, which keeps 0.6 to 0.8"
    else:
        cure = f"To use it, write it as 1 and 0, and give {flag(*pair, judge)}"
    return UserError(f"{where}: a column could be a label or a score: {listing(judges)}.\n"
                     f"{cure}\nTo keep every row, give {flag(*pair)}")
