"""Whether two lists of sentences have stopped matching, as when one has lost some lines or was sorted."""

import random
import re
from collections.abc import Sequence

from paraphrase_kit.messages import note

PROBES = 3000  # lines that are looked at. They are drawn, since a fixed step could fall in with a corpus's own rhythm
RIVALS = 6     # sentences, drawn at random, against which a line's own partner is held
LEAD = 30      # by which the rivals must get ahead in one stretch


def warn_of_slip(name: str, first: Sequence[str], second: Sequence[str], unit: str = "line") -> None:
    """Say where a stretch begins in which the two sides share no more words than sentences paired at random do."""
    def overlap(one: str, other: str) -> float:
        a, b = (set(re.findall(r"\w+", text.lower())) for text in (one, other))
        return len(a & b) / max(len(a | b), 1)

    rng = random.Random(0)
    count = min(len(first), len(second))
    lead = 0.0
    for i in sorted(rng.sample(range(count), min(count, PROBES))):
        if lead <= 0:
            lead, start = 0, i
        own = overlap(first[i], second[i])
        rivals = [overlap(first[i], rival) for rival in rng.choices(second, k=RIVALS)]
        lead += sum(rival > own for rival in rivals) - 0.4 * sum(rival < own for rival in rivals)
        if lead >= LEAD:
            note(f"Warning: in {name}, the sides stop matching at about {unit} {start + 1:,}: {first[start]:.80}\n"
                 "From there, they are no more alike than sentences paired at random. Look for lines that were lost, "
                 "added or sorted.")
            return
