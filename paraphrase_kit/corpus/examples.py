"""Pairs of text to pairs of sentences, as a model sees them."""

import pickle
import random
from collections import Counter, UserList
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from data import Sentence
from paraphrase_kit.corpus.pairs import Pair
from paraphrase_kit.corpus.parsing import parse
from paraphrase_kit.messages import UserError
from paraphrase_kit.settings import Settings
from paraphrase_kit.text.cleaning import STRAIGHT_QUOTES, lacks_spaces
from paraphrase_kit.text.words import whole_words, without_punctuation

STREAM = 10_000  # pairs that are held as Python objects at a time
IN_RUN = "<run>/"  # begins the name of a file that the run keeps: a list of pairs that `fit` was given


class Example(NamedTuple):
    pair: Pair
    source: Sentence
    target: Sentence


def parse_all(pairs: Sequence[Pair], settings: Settings, target_trees: bool = False) -> list[Example]:
    """Each pair's tokens, and its source's tree if the model reads one."""
    sources = parse_sources(pairs, settings)
    targets = read_texts([pair.target for pair in pairs], settings, target_trees)
    examples = []
    for pair, source, target in zip(pairs, sources, targets, strict=True):
        examples.append(Example(pair, view(source, settings), view(target, settings)))
    return examples


def parse_sources(pairs: Sequence[Pair], settings: Settings) -> list[Sentence]:
    """The trees that came with the pairs, or else spaCy's."""
    given = [pair.tree for pair in pairs if pair.tree]
    if len(given) == len(pairs):
        return given
    if settings.given_trees:
        raise UserError("this run reads given trees, and these pairs have none. Give them as SOURCES.conllu "
                        "TARGETS.txt. A new run can parse them instead, if you name a --parser.")
    return read_texts([pair.source for pair in pairs], settings, settings.needs_trees)


def read_texts(texts: Sequence[str], settings: Settings, trees: bool = False, keep: bool = True) -> list[Sentence]:
    """The one way in which a run reads text: in training, in scoring and in generating."""
    texts = [text if text.isascii() else text.translate(STRAIGHT_QUOTES) for text in texts]
    if settings.given_trees:  # then there is no spaCy model, and the text comes with spaces between its tokens
        return [Sentence(text.split()) for text in texts]
    is_private = any(path.startswith(IN_RUN) for path in (*settings.data, *settings.dev, *settings.test))
    keep = keep and not is_private  # in the cache
    if settings.whole_words:
        return whole_words(texts, lambda plain: parse(plain, settings.parser, trees, keep))
    return parse(texts, settings.parser, trees, keep)


def view(sentence: Sentence, settings: Settings) -> Sentence:
    """Paper B drops punctuation, and the tree with it. Paper A keeps both."""
    if not settings.punctuation:
        return Sentence(without_punctuation(sentence.tokens))
    if settings.edges == "shuffled" and sentence.heads:
        return shuffle_tree(sentence)
    if settings.edges == "none":
        return Sentence(sentence.tokens)
    return sentence


def shuffle_tree(sentence: Sentence) -> Sentence:
    """Our control: the same tree, labels and all, laid over a fixed random permutation of the words."""
    nodes = list(range(len(sentence.tokens)))  # word j plays the part of node nodes[j]
    random.Random(" ".join(sentence.tokens)).shuffle(nodes)
    heads = [nodes.index(sentence.heads[node]) for node in nodes]
    labels = [sentence.labels[node] for node in nodes]
    return Sentence(sentence.tokens, heads, labels)


def prepare(pairs: Sequence[Pair], settings: Settings, dropped: Counter[str], limit: int = 0,
            target_trees: bool = False) -> Iterator[Example]:
    """Parse pairs and yield the first `limit` (or all) that fit. A long pair is counted in `dropped`, never cut."""
    wanted = limit or len(pairs)
    start = 0
    while wanted and start < len(pairs):
        chunk = pairs[start:start + min(wanted, STREAM)]
        start += len(chunk)
        for example in parse_all(chunk, settings, target_trees):
            lengths = len(example.source.tokens), len(example.target.tokens)
            if max(lengths) > settings.max_length:
                dropped[f"a side of over {settings.max_length} tokens"] += 1
            elif min(lengths) == 0:
                dropped["a side with only punctuation"] += 1
            else:
                wanted -= 1
                yield example


def prepare_training(pairs: Sequence[Pair], settings: Settings, dropped: Counter[str]) -> Iterator[Example]:
    """The training examples. Under --both-ways each target will be a source too, and so may need its tree."""
    sample = read_texts([pair.target for pair in pairs[:100]], settings)
    if lacks_spaces([word for sentence in sample for word in without_punctuation(sentence.tokens)]):
        raise UserError("these sentences have no spaces between their words, so each would be one unknown word. "
                        "Separate the words with spaces, or name a --parser for their language.")
    return prepare(pairs, settings, dropped, settings.train_size, settings.both_ways and settings.needs_trees)


class PackedSentences(UserList[Any]):
    """Each is held as one string of bytes, which is far smaller than its lists and their strings."""

    def append(self, sentence: Sentence) -> None:
        self.data.append(pickle.dumps(tuple(sentence)))

    def __getitem__(self, row: Any) -> Any:
        return Sentence(*pickle.loads(self.data[row]))
