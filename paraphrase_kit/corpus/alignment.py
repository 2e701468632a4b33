"""Whether two lists of sentences have slipped against each other, as when one file has lost a line."""

import functools
import random
import re
from collections.abc import Sequence

from paraphrase_kit.messages import note

REACH = 10     # lines by which they may have slipped
PROBES = 3000  # lines that are looked at. They are drawn, since a fixed step could fall in with a corpus's own rhythm
LEAD = 10      # votes for a slip, beyond those against it


def warn_of_slip(name: str, first: Sequence[str], second: Sequence[str], unit: str = "line") -> None:
    """Say from which row of `first` on, and by how many rows, its partners in `second` have moved.

    A row votes for the distance to the one row nearby that has most words in common with it, and against those that
    have fewer than its own. So pairs that share few words are no alarm: their votes are scattered.
    """
    words = functools.cache(lambda text: set(re.findall(r"\w+", text.lower())))

    def overlap(i: int, j: int) -> float:
        if not 0 <= j < len(second) or (i != j and first[i] == second[j]):  # a sentence may be in two pairs
            return 0
        a, b = words(first[i]), words(second[j])
        return len(a & b) / max(len(a | b), 1)

    votes: dict[int, list[int]] = {slip: [] for slip in range(-REACH, REACH + 1)}  # the rows that gave them
    for i in sorted(random.Random(0).sample(range(len(first)), min(len(first), PROBES))):
        overlaps = {slip: overlap(i, i + slip) for slip in votes}
        second_best, best = sorted(overlaps.values())[-2:]
        for slip, rows in votes.items():
            if slip and overlaps[slip] == best > second_best:
                rows.append(i)
            elif overlaps[slip] < overlaps[0]:
                del rows[-1:]
            if len(rows) == LEAD:
                note(f"Warning: in {name}, the sides stop matching at about {unit} {rows[0] + 1:,}: "
                     f"{first[rows[0]]:.80}\nFrom there, a sentence is more like the one {abs(slip)} further "
                     f"{'down' if slip > 0 else 'up'} on the second side. Look for a line that was lost or added.")
                return
