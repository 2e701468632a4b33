"""MSCOCO's captions, paired as in paper B."""

import random
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from paraphrase_kit.corpus.json_records import Value, json_values
from paraphrase_kit.corpus.pairs import Corpus, Pair
from paraphrase_kit.messages import UserError
from paraphrase_kit.reading import zip_members


def is_coco(values: list[Value]) -> bool:
    """Are these JSON values one of MSCOCO's files?"""
    document = values[0][1]
    return len(values) == 1 and isinstance(document, dict) and isinstance(document.get("annotations"), list)


def unzipped(path: str) -> list[tuple[str, list[Value]]]:
    """The files of captions in MSCOCO's official archive."""
    names = [name for name in zip_members(path) if re.search(r"(^|/)captions_\w+\.json$", name)]
    if not 1 <= len(names) <= 2:
        raise UserError(f"{path} is a zip, but not MSCOCO's archive of captions. Unpack it.")
    return [(name, json_values(path, name)) for name in names]


def read_captions(corpus: Corpus, files: Iterable[tuple[str, list[Value]]]) -> None:
    """Of two files, the first trains and the second tests, unless their names say otherwise."""
    corpus.format = "coco"
    files = sorted(files, key=lambda file: "train" not in Path(file[0]).name)
    for (_, values), pairs in zip(files, (corpus.pairs, corpus.test), strict=False):
        pairs.extend(coco_pairs(corpus, values))


def coco_pairs(corpus: Corpus, values: list[Value]) -> list[Pair]:
    """Paper B: four of an image's captions, drawn at random, make two pairs."""
    captions = defaultdict(list)
    try:
        for annotation in values[0][1]["annotations"]:
            image = str(annotation["image_id"]).removesuffix(".0")
            if caption := corpus.sentence(annotation["caption"] or "", f"image {image}"):
                captions[image].append(caption)
            else:
                corpus.skip("empty caption")
    except (KeyError, TypeError, AttributeError):
        raise UserError(f"{corpus.name}: expected MSCOCO's annotations, each with an image_id and a caption. "
                        "Use a captions_*.json file.") from None
    pairs = []
    for image, texts in captions.items():
        texts.sort()
        random.Random(image).shuffle(texts)
        starts = range(0, min(len(texts) - 1, 4), 2)
        for i in starts:
            pairs.append(Pair(texts[i], texts[i + 1], image, others=tuple(texts[:i] + texts[i + 2:])))
        for _ in texts[2 * len(starts):]:
            corpus.skip("spare caption")
    return pairs
