"""A synthetic German corpus with synonyms and moved phrases, and its grammar, which judges an answer."""

import random
import re

# The entries between two slashes mean the same. All things are masculine, so one article fits them.
PARTS = dict(
    who=["der Arzt/der Doktor", "die Lehrerin/die Dozentin", "der Anwalt/der Advokat", "das Kind", "die Köchin",
         "der Bauer/der Landwirt", "die Nachbarin", "der Pilot"],
    does=["kauft/erwirbt", "holt/besorgt", "putzt/reinigt/säubert", "repariert/flickt", "verkauft", "sucht", "findet"],
    kind=["alten", "neuen", "billigen/günstigen", "schönen/hübschen", "roten", "kleinen/winzigen"],
    thing=["Wagen/Pkw", "Computer/Rechner", "Teppich", "Tisch", "Sessel/Lehnstuhl", "Koffer", "Schrank", "Mantel"],
    when=["heute", "morgen", "am Samstag/am Sonnabend", "am Abend/abends", "oft/häufig", "jetzt/gerade"],
    where=["im Laden/im Geschäft", "im Garten", "in der Stadt", "auf dem Markt", "zu Hause/daheim"])
FRAMES = [["{who} {does} {when} den {kind} {thing} {where}.", "{when} {does} {who} den {kind} {thing} {where}.",
           "{where} {does} {who} {when} den {kind} {thing}."],
          ["warum {does} {who} den {thing} {where}?", "wieso {does} {who} {where} den {thing}?"],
          ["{does} {who} {when} den {thing}?", "{does} {who} den {thing} {when}?"]]


def pairs(count=4000):
    rng = random.Random(0)
    found = {}
    while len(found) < count:
        entries = {part: rng.choice(listed) for part, listed in PARTS.items()}
        texts = [frame.format(**{part: rng.choice(entry.split("/")) for part, entry in entries.items()})
                 for frame in rng.sample(rng.choice(FRAMES), 2)]
        found[tuple(text[0].upper() + text[1:] for text in texts)] = None
    return list(found)


def meaning(text):
    """The group of frames, and the entry that fills each part. None if the grammar can't write the sentence."""
    number = {part: {words.lower(): i for i, entry in enumerate(listed) for words in entry.split("/")}
              for part, listed in PARTS.items()}
    patterns = {part: f"(?P<{part}>{'|'.join(words)})" for part, words in number.items()}
    for group, frames in enumerate(FRAMES):
        for frame in frames:
            if found := re.fullmatch(frame.replace("?", r"\?").replace(".", r"\.").format(**patterns), text.lower()):
                return group, {part: number[part][words] for part, words in found.groupdict().items()}
    return None


if __name__ == "__main__":
    for pair in pairs():
        print(*pair, sep="\t")
