"""What METEOR knows about English: Porter's stemmer, with NLTK's extensions, and WordNet 3.0's synonyms."""

import functools
import os
import re
import sys
import zipfile
import zlib
from pathlib import Path

from storage import UserError, cache_folder, note


def table(text: str) -> dict[str, str]:
    """`a>b c>` as {"a": "b", "c": ""}."""
    return dict(rule.split(">") for rule in text.split())


IRREGULAR = table("sky>sky skies>sky dying>die lying>lie tying>tie news>news innings>inning inning>inning "
                  "outings>outing outing>outing cannings>canning canning>canning howe>howe proceed>proceed "
                  "exceed>exceed succeed>succeed")
STEP_1A = table("sses>ss ies>i ss>ss s>")
STEP_2 = table("ational>ate tional>tion enci>ence anci>ance izer>ize bli>ble alli>al entli>ent eli>e ousli>ous "
               "ization>ize ation>ate ator>ate alism>al iveness>ive fulness>ful ousness>ous aliti>al iviti>ive "
               "biliti>ble fulli>ful")
STEP_3 = table("icate>ic ative> alize>al iciti>ic ical>ic ful> ness>")
STEP_4 = table("al> ance> ence> er> ic> able> ible> ant> ement> ment> ent> ou> ism> ate> iti> ous> ive> ize>")


def shape(word: str) -> str:
    """`c` for each consonant and `v` for each vowel. A `y` after a consonant is a vowel."""
    kinds = ""
    for letter in word:
        kinds += "v" if letter in "aeiou" or (letter == "y" and kinds.endswith("c")) else "c"
    return kinds


def measure(word: str) -> int:
    """Porter's m: roughly, the syllables."""
    return shape(word).count("vc")


def ends_short(word: str) -> bool:
    """Like `hop`, which was `hope` before its ending."""
    return shape(word) == "vc" or (shape(word).endswith("cvc") and word[-1] not in "wxy")


def swap_suffix(word: str, rules: dict[str, str], least: int) -> str:
    """Apply the first rule whose suffix fits, if the stem before it has a measure of `least` or more."""
    for suffix, new in rules.items():
        if word.endswith(suffix):
            return word[:-len(suffix)] + new if measure(word[:-len(suffix)]) >= least else word
    return word


@functools.lru_cache(2**18)
def stem(word: str) -> str:
    """The stem of a lower-case word (Porter 1980)."""
    if word in IRREGULAR or len(word) <= 2:
        return IRREGULAR.get(word, word)
    word = word[:-1] if len(word) == 4 and word.endswith(("ies", "ied")) else swap_suffix(word, STEP_1A, 0)
    base = re.sub("(ed|ing)$", "", word)  # step 1b
    if word.endswith("ied"):
        word = word[:-1] if len(word) == 4 else base
    elif word.endswith("eed"):
        word = swap_suffix(word, {"eed": "ee"}, 1)
    elif base != word and "v" in shape(base):
        if base[-2:] == base[-1] * 2 and shape(base)[-1] == "c":
            word = base if base[-1] in "lsz" else base[:-1]
        else:
            word = base + "e" * (base.endswith(("at", "bl", "iz")) or (measure(base) == 1 and ends_short(base)))
    if word.endswith("y") and len(word) > 2 and shape(word)[-2] == "c":  # step 1c
        word = word[:-1] + "i"
    word = swap_suffix(word, {"alli": "al"}, 1)
    word = swap_suffix(word, {"ogi": "og"} if word.endswith("logi") else STEP_2, 1)
    word = swap_suffix(word, STEP_3, 1)
    word = swap_suffix(word, {"ion": ""} if word.endswith(("sion", "tion")) else STEP_4, 2)
    if word.endswith("e") and measure(word[:-1]) > ends_short(word[:-1]):  # step 5
        word = word[:-1]
    return word[:-1] if word.endswith("ll") and measure(word[:-1]) > 1 else word


# WordNet lists base forms. For each part of speech, these endings may hide one.
ENDINGS = {"noun": "s> ses>s ves>f xes>x zes>z ches>ch shes>sh men>man ies>y",
           "verb": "s> ies>y es>e es> ed>e ed> ing>e ing>",
           "adj": "er> est> er>e est>e", "adv": ""}


class WordNet:
    """Reads the index.*, data.* and *.exc files of a folder or of a zip."""

    def __init__(self, path: Path) -> None:
        self.index, self.data, self.exceptions = {}, {}, {}
        self.found: dict[str, set[str]] = {}
        try:
            root: Path | zipfile.Path = zipfile.Path(path) if path.is_file() else path
            folder = next(f for f in (root, root / "wordnet", root / "dict") if (f / "index.noun").exists())
            for pos in ENDINGS:
                index, exceptions = ((folder / name).read_bytes().decode().splitlines()
                                     for name in (f"index.{pos}", f"{pos}.exc"))
                self.index[pos] = {line.partition(" ")[0]: line for line in index if not line.startswith(" ")}
                self.exceptions[pos] = {words[0]: words[1:] for words in map(str.split, exceptions) if words}
                self.data[pos] = (folder / f"data.{pos}").read_bytes()
        except (OSError, StopIteration, UnicodeError, zipfile.BadZipFile, zlib.error):
            raise UserError(f"{path} doesn't hold WordNet's files. "
                            "Name the folder or zip with index.noun in it.") from None
        if b"WordNet 3.0" not in self.data["noun"][:3000]:
            raise UserError(f"{path} isn't WordNet 3.0, and other versions give other scores. Run `download wordnet`.")

    def synonyms(self, word: str) -> set[str]:
        """The word, and the single words that share a synset with any of its base forms."""
        if word not in self.found:
            self.found[word] = {word}
            for pos, endings in ENDINGS.items():
                rules = [rule.split(">") for rule in endings.split()]
                bases = self.exceptions[pos].get(word) or [word[:-len(old)] + new
                                                           for old, new in rules if word.endswith(old)]
                for line in filter(None, map(self.index[pos].get, [word, *bases])):
                    entry = line.split()  # lemma, part of speech, number of synsets, ..., each synset's byte offset
                    for offset in entry[-int(entry[2]):]:
                        self.found[word].update(self.lemmas(pos, int(offset)))
        return self.found[word]

    def lemmas(self, pos: str, offset: int) -> list[str]:
        # A synset's line: offset, file, type, number of words in hexadecimal, then each word with an id.
        entry = self.data[pos][offset:self.data[pos].find(b"\n", offset)].decode().split()
        if len(entry) < 4 or entry[0] != f"{offset:08}":
            raise UserError(f"WordNet's data.{pos} is damaged at byte {offset}. Run `download wordnet`.")
        return [word.partition("(")[0] for word in entry[4:4 + 2 * int(entry[3], 16):2] if "_" not in word]


def wordnet_places() -> list[Path]:
    homes = str(Path.home()), os.environ.get("APPDATA", sys.prefix), "/usr/share", "/usr/local/share"
    nltk = os.environ.get("NLTK_DATA", "").split(os.pathsep) + [f"{home}/nltk_data" for home in homes]
    folders = [cache_folder(), *(Path(folder, "corpora") for folder in nltk if folder), Path("/usr/share")]
    return [folder / name for folder in folders for name in ("wordnet.zip", "wordnet")]


@functools.cache
def find_wordnet(path: str | None = None) -> WordNet | None:
    """WordNet from `path`, the cache, NLTK's data or the system, or None with a word on how to get it."""
    if found := path or next((place for place in wordnet_places() if place.exists()), None):
        return WordNet(Path(found))
    note("WordNet isn't here, so METEOR matches no synonyms. `python paraphrase.py download wordnet` fetches it.")
    return None
