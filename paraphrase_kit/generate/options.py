"""What can be asked of `generate`, from Python and as flags."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from numbers import Integral, Real

from paraphrase_kit.messages import UserError
from paraphrase_kit.models.search import Search, check_number
from paraphrase_kit.text.words import tidy


@dataclass
class Options:
    n: int = 1                        # different paraphrases of each sentence
    beam: int = 1
    length_penalty: float = 1.0
    no_repeat: int = 0
    sample: bool = False              # draw z in paper B's models, and the words in paper A's
    temperature: float | None = None  # draw the words in either
    seed: int | None = None
    faithful: bool | None = None      # leave out what fails a check of the meaning. On, unless something is drawn
    novel: bool | None = None         # leave out what only repeats the input. Likewise, but on with `faithful`
    doubt: float = 2.0                # nats by which an answer's log p may lie below the input's or a better one's
    keep: Iterable[str] = ()          # phrases that must come through as they are
    first: int = 1                    # the first sentence's number: in warnings, and for the seed

    def __post_init__(self) -> None:
        check_number("n", self.n, Integral, 1, 100)
        check_number("doubt", self.doubt, Real, 0, inf)
        check_number("seed", 0 if self.seed is None else self.seed, Integral, -inf, inf)
        check_number("first", self.first, Integral, 0, inf)
        for name, switch in dict(sample=self.sample, faithful=self.faithful, novel=self.novel).items():
            if switch not in (True, False, None):
                raise UserError(f"{name} must be True or False, not {switch!r}.")
        if self.faithful is None:
            self.faithful = not self.draws
        if self.novel is None:
            self.novel = self.faithful or not self.draws
        phrases = [None] if isinstance(self.keep, str) or not isinstance(self.keep, Iterable) else list(self.keep)
        if not all(isinstance(phrase, str) and tidy(phrase) for phrase in phrases):
            raise UserError(f'keep needs a list of words or phrases, such as ["Acme Pro"], not {self.keep!r}.')
        self.keep = [tidy(str(phrase)) for phrase in phrases]

    @property
    def draws(self) -> bool:
        return bool(self.sample or self.temperature)

    def search(self, paper: str) -> Search:
        temperature = self.temperature
        if temperature is None:
            temperature = 1.0 if self.sample and paper == "A" else 0.0
        return Search(self.beam, self.length_penalty, temperature, self.no_repeat)
