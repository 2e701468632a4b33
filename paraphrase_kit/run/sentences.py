"""What data.py makes of a run's own sentences. It tells whether an edit there has changed that run's words or trees.

A run keeps some of its held-out sources as spaCy gave them. So no parser is needed, in any version of spaCy.
"""

from collections.abc import Sequence
from typing import Any

from spacy.lang.en import English
from spacy.tokens import Doc
from spacy.vocab import create_vocab

from data import Sentence, from_spacy
from paraphrase_kit.corpus.pairs import Pair
from paraphrase_kit.corpus.parsing import spacy_docs
from paraphrase_kit.settings import Settings

SENTENCES = 400
Sample = tuple[dict[str, Any], list[Any]]  # the arguments of a Doc, and what data.py made of it


def samples(pairs: Sequence[Pair], settings: Settings) -> list[Sample]:
    pairs = pairs[:SENTENCES]
    if settings.given_trees:
        docs = [as_doc(pair.tree) for pair in pairs if pair.tree]
    else:
        docs = []
        for doc in spacy_docs([pair.source for pair in pairs], settings.parser, settings.needs_trees):
            tree = ([token.head.i for token in doc], [token.dep_ for token in doc]) if settings.needs_trees else ()
            docs.append(as_doc(Sentence([token.text for token in doc], *tree)))
    return list(zip(docs, read(docs, settings), strict=True))


def as_doc(sentence: Sentence) -> dict[str, Any]:
    return dict(words=sentence.tokens, heads=sentence.heads or None, deps=sentence.labels or None)


def read(docs: Sequence[dict[str, Any]], settings: Settings) -> list[list[Any]]:
    """Each sentence's words, heads and arcs."""
    if settings.given_trees:
        sentences = [Sentence(*doc.values()) for doc in docs]
    else:
        vocab = create_vocab("en", English.Defaults)  # with which a token knows if it is punctuation, a number...
        sentences = [from_spacy(Doc(vocab, **doc)) for doc in docs]
    return [[" ".join(sentence.words), list(sentence.heads), list(sentence.arcs)] for sentence in sentences]


def agrees(kept: Sequence[Sample], settings: Settings) -> bool:
    return read([doc for doc, _ in kept], settings) == [reading for _, reading in kept]
