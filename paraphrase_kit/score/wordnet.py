"""WordNet 3.0's synonyms, for METEOR."""

import functools
import os
import sys
import zipfile
import zlib
from pathlib import Path

from paraphrase_kit.messages import UserError, note
from paraphrase_kit.writing import cache_folder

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
        return WordNet(Path(found).expanduser())
    note("WordNet isn't here, so METEOR matches no synonyms. `python paraphrase.py download wordnet` fetches it.")
    return None
