"""Which columns of a table are the pair, and which one picks its rows. docs/data.md has the rule in five lines."""

import ast
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, permutations

from paraphrase_kit.messages import UserError, quoted
from paraphrase_kit.text.cleaning import is_missing

TRUTHS = {"true": 1, "yes": 1, "y": 1, "false": 0, "no": 0, "n": 0}
SENTENCE_END = re.compile(r"[.?!\u3002\uff1f\uff01][\"'\u201d\u2019)]?\s*$")
UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{4}")  # Thai, Lao, Japanese, Chinese
SCORE = re.compile(r"\W*\d{1,3}([., /]+\d+)?\W*")  # 4, 0.75, 80%, 4/5. Longer numbers are ids or years
STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
STRING_LIST = re.compile(rf"\s*\[\s*(?:{STRING}[\s,]*+)*+\]\s*")
FEW = 5  # kinds of value that a verdict may have

# Names of columns, in lower case and without spaces or punctuation
TEXT = "(question|sentence|sent|text|caption|phrase|string|utterance|q|s)"
SOURCE = f"{TEXT}[1a]?|(source|src|original|input|anchor){TEXT}?"
TARGET = f"{TEXT}[2-9b]|(target|tgt|trg|paraphrase[ds]?|output|rewrite|positive){TEXT}?|ref(erence)?s?"
COUPLE = (f"(source|src|input){TEXT}? (target|tgt|trg|output){TEXT}?|{TEXT}[1a] {TEXT}[2b]|anchor positive|"
          f"(original|input|(original|input|source)?{TEXT}) (paraphrase[ds]?|rewrite){TEXT}?")  # these leave no doubt
LABEL = ("(is)?(duplicate|paraphrase|same|similar|equivalent|match|correct|valid|good|ok|keep)|"
         "(noisy|gold|binary|human)?labels?|quality|gold|class|target|y")  # 1 means keep
ASIDE = ("(.|pair|user|test|row)?(id|idx|index)[12]?|unnamed0|no|nr|num|number|row|line|year|date|time|timestamp|"
         "version|split|fold|set|.*lang(uage)?|locale|source|origin|dataset|corpus|file|url|topic|category|domain|"
         "genre|intent|tags?|author|user|name|annotator|model|notes?|comments?|remarks?")


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def is_named(name: str, *patterns: str) -> bool:
    return bool(re.fullmatch("|".join(patterns), plain(name)))


def names_a_pair(cells: list[str]) -> bool:
    return any(is_named(cell, SOURCE) for cell in cells) and any(is_named(cell, TARGET) for cell in cells)


def number(cell: str) -> float | None:
    try:
        return float(cell.strip().replace(",", "."))
    except ValueError:
        return None


def value(cell: str) -> float | None:
    """A number, with 1 for yes and 0 for no."""
    return TRUTHS.get(cell.strip().lower(), number(cell))


def members(cell: str) -> list[str]:
    """The strings of a cell that is a list, as JSON, Python or NumPy writes it. Any other cell is its only member."""
    if STRING_LIST.fullmatch(cell):
        with suppress(ValueError):
            return json.loads(cell)
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(string) for string in re.findall(STRING, cell)]
    return [cell]


def is_sentence(text: str) -> bool:
    """`Hello!` and `book a flight` are. `quora`, `Ada Lovelace` and `5 May 2020` are not."""
    words = sum(any(map(str.isalpha, word)) for word in text.split())
    if SENTENCE_END.search(text) or UNSPACED.search(text):
        return words > 0
    return words > (3 if text.istitle() else 1)


def filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if not is_missing(cell)]


def share(votes: Iterable[object]) -> float:
    counted = [bool(vote) for vote in votes]
    return counted.count(True) / max(len(counted), 1)


def kind_of(cells: list[str]) -> str:
    """What a column holds: truths, row numbers, scores, tags, sentences or something else."""
    texts = [text for cell in filled(cells) for text in members(cell)]
    values = [found for text in texts if (found := value(text)) is not None]
    if len(values) > len(texts) / 2 and share(found in (1, 0, -1) for found in values) >= 0.99:
        return "truths"  # among scores, a 1 doesn't mean yes
    rises = all(text.strip().isdigit() for text in texts) and all(a < b for a, b in pairwise(values))
    if rises and (len(values) > FEW or values[-1:] == [len(values)]):
        return "row numbers"
    if share(map(SCORE.fullmatch, texts)) > 0.5:
        return "scores"
    are_simple = len(set(texts)) <= FEW or all(len(text.split()) <= 3 for text in texts)
    if are_simple and len(set(texts)) <= len(texts) / 2 and not any(map(SENTENCE_END.search, texts)):
        return "tags"  # such as `home cooking`, which keeps coming back
    return "sentences" if share(map(is_sentence, texts)) >= 1 / 3 else "other"


class Column:
    def __init__(self, position: int, name: str, cells: list[str]) -> None:
        self.position = position  # from 0
        self.title = name if any(map(str.isalpha, name)) and name[0] != "-" else str(position + 1)  # for --columns
        self.name = plain(name)  # empty if it has none
        self.cells = cells  # in the first rows
        self.kind = kind_of(cells)


@dataclass
class Layout:
    source: Column
    target: Column  # the source's own column, if its cells are lists that start with the source
    label: Column | None = None
    least: float | None = None  # with LABEL>=4, the least value of the label that keeps a row
    is_paranmt: bool = False
    steady: Sequence[Column] = ()  # passed over since the first rows all agree in them

    def describe(self, found: list[Column]) -> str:
        roles = {"source": self.source, "target": self.target, "label": self.label}
        text = ", ".join(f"{role} = {column.title}" for role, column in roles.items() if column)
        unused = [column.title for column in found if column not in roles.values() and filled(column.cells)]
        return f"{text}; not used: {', '.join(unused)}" if unused else text

    def doubt(self, verdicts: list[Column], where: str) -> UserError:
        pair = flag(self.source, self.target)
        verdict = max(verdicts, key=lambda column: (is_named(column.name, LABEL), column.kind in ("truths", "scores")))
        top = max((number(cell) or 0 for cell in verdict.cells), default=0)
        how = "keep the rows where it is 1 or yes," if verdict.kind == "truths" else "use it, write it as 1 and 0, and"
        cure = f"To {how} give {pair} {quoted(verdict.title)}"
        if verdict.kind == "scores" and top:
            cure = f"To keep the rows from some score up, give {pair} {quoted(f'{verdict.title}>={0.8 * top:.3g}')}"
            cure += f"\nIf this is ParaNMT, give {pair} paranmt" if verdict.position == 2 and top <= 1.01 else ""
        return UserError(f"{where}: a column could be a label or a score: {listing(verdicts)}.\n{cure}\n"
                         f"To keep every row, give {pair}")


def as_told(found: list[Column], words: Sequence[str], where: str) -> Layout:
    """The layout that --columns gives. All that can be wrong with it is a label that can't be read."""
    def look_up(word: str) -> Column:
        for column in found:
            if word == str(column.position + 1) if word.isdigit() else plain(word) == column.name:
                return column
        raise UserError(f"{where}: no column {word}. There are: {listing(found)}")

    if len(words) not in (2, 3):
        raise UserError("--columns takes SOURCE TARGET, and optionally LABEL.")
    layout = Layout(look_up(words[0]), look_up(words[1]), is_paranmt="paranmt" in words[2:])
    if len(words) == 3:
        word, sign, least = words[2].partition(">=")
        layout.label, layout.least = look_up("3" if layout.is_paranmt else word.strip()), number(least)
        if sign and layout.least is None:
            raise UserError(f"{words[2]} needs a number after >=.")
        if not sign and not layout.is_paranmt and layout.label.kind != "truths" and filled(layout.label.cells):
            raise layout.doubt([layout.label], where)
    return layout


def as_found(found: list[Column], where: str) -> Layout:
    """The layout that the rule gives: one column of yes and no, or else none that could be a verdict."""
    layout = Layout(*find_pair(found, where))
    others = [column for column in found if column not in (layout.source, layout.target)
              and column.kind != "row numbers" and not is_named(column.name, ASIDE)]
    verdicts = [column for column in others if column.kind in ("truths", "scores") or is_named(column.name, LABEL)
                or 2 <= len(set(column.cells)) <= FEW]
    labels = [column for column in verdicts if column.kind == "truths" and is_named(column.name, LABEL)]
    if len(verdicts) == 1 and not verdicts[0].name and verdicts[0].cells not in (["0"], ["0", "1"]):  # or row numbers
        labels = [column for column in verdicts if column.kind == "truths"]
    if len(labels) == 1:
        layout.label = labels[0]
    elif verdicts:
        raise layout.doubt(verdicts, where)
    elif layout.source.name == "question1" and any(is_named(c.name, "(test)?id|index") for c in found):
        raise UserError(f"{where}: there are no labels, as in Kaggle's test.csv, so the pairs aren't known to be "
                        f"paraphrases. Use train.csv, or vouch for them with {flag(layout.source, layout.target)}")
    else:
        layout.steady = [column for column in others if len(set(column.cells)) == 1]
    return layout


def find_pair(found: list[Column], where: str) -> tuple[Column, Column]:
    """The source and the target. They are one column if each of its cells lists two sentences."""
    sides = [column for column in found if is_named(column.name, SOURCE, TARGET)]
    sentences = [column for column in found if column.kind == "sentences"]
    if len(sentences) == 1 and share(len(members(cell)) == 2 for cell in sentences[0].cells) > 0.9:
        return sentences[0], sentences[0]
    words = [column for column in sides if column.kind == "other" or (column.kind == "tags" and not sentences)]
    texts = [column for column in found if column in sentences + words]  # a side's name makes mere words count too
    couples = [[a, b] for a, b in permutations(sentences, 2) if re.fullmatch(COUPLE, f"{a.name} {b.name}")]
    if len(couples) == 1 and sum(is_named(column.name, TARGET) for column in sentences) == 1:
        texts = couples[0]
    is_other = any(is_named(column.name, ASIDE, LABEL) for column in texts if column not in sides)
    if len(texts) != 2 or len(sentences) == 1 or is_other:
        raise UserError(f"{where}: can't tell which of these columns are a pair of sentences: {listing(found)}. Name "
                        f"or number two, as in {flag(*texts[:2]) if len(texts) > 1 else '--columns SOURCE TARGET'}")
    left, right = (column.name for column in texts)
    source_is_right = is_named(right, SOURCE) and not is_named(left, SOURCE)
    target_is_left = is_named(left, TARGET) and not is_named(right, TARGET) and not is_named(left, "ref.*")
    source, target = reversed(texts) if source_is_right or target_is_left else texts
    if share(map(STRING_LIST.fullmatch, filled(source.cells))) > 0.5:
        raise UserError(f"{where}: the column {source.title} holds lists, and a source is one string. If they are "
                        f"tokens, join them. To pair each member with each target, give {flag(source, target)}")
    return source, target


def flag(*columns: Column) -> str:
    return "--columns " + " ".join(quoted(column.title) for column in columns)


def listing(columns: list[Column]) -> str:
    """Each column's title, with the start of its first cell."""
    return ", ".join(f"{column.title:.30} ({''.join(filled(column.cells)[:1]).strip():.30})" for column in columns[:20])
