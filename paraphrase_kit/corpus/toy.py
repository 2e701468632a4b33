"""The built-in corpora: synthetic English pairs from small grammars. No claim about the papers rests on them.

In `toy`, a meaning (who does what to what, where) is drawn once and then worded twice, in two different frames.
"""

import random

# The words of one entry are synonyms.
PEOPLE = ["teacher/tutor", "doctor/physician", "child/kid", "student/pupil", "writer/author", "cook/chef",
          "lawyer/attorney", "farmer", "pilot", "neighbour", "painter", "nurse"]
THINGS = ["car/automobile", "sofa/couch", "picture/photo", "gift/present", "bike/bicycle", "rug/carpet",
          "parcel/package", "piano", "lamp", "boat", "clock", "table"]
ADJECTIVES = ["big/large", "small/little", "cheap/inexpensive", "odd/strange", "old", "new", "red", "heavy"]
PLACES = ["in the shop/in the store", "in the garden/in the yard", "on the street/on the road", "at the market",
          "in the morning", "after lunch", "before dinner", "at the station"]
VERBS = ["buy bought bought/purchase purchased purchased", "fix fixed fixed/repair repaired repaired",
         "choose chose chosen/select selected selected", "hide hid hidden/conceal concealed concealed",
         "find found found/discover discovered discovered", "sell sold sold", "clean cleaned cleaned",
         "take took taken"]
# The frames of one group mean the same.
FRAMES = [
    ["the {who} {did} the {what} {where}.", "{where}, the {who} {did} the {what}.",
     "the {what} was {done} by the {who} {where}."],
    ["did the {who} {do} the {what}?", "was the {what} {done} by the {who}?"],
    ["why did the {who} {do} the {what}?", "what made the {who} {do} the {what}?"],
    ["how can I {do} the {what} {where}?", "what is the best way to {do} the {what} {where}?"],
    ["the {who} didn't {do} the {what} {where}.", "{where}, the {what} wasn't {done} by the {who}."],
]


def pairs(count: int = 5000) -> list[tuple[str, str]]:
    rng = random.Random(0)
    found: dict[tuple[str, str], None] = {}

    def word(frame: str, meaning: list[str]) -> str:
        who, adjective, thing, where, verb = (rng.choice(entry.split("/")) for entry in meaning)
        do, did, done = verb.split()
        text = frame.format(who=who, what=f"{adjective} {thing}".strip(), where=where, do=do, did=did, done=done)
        return text[0].upper() + text[1:]

    while len(found) < count:
        meaning = [rng.choice(entries) for entries in (PEOPLE, ADJECTIVES + [""] * 8, THINGS, PLACES, VERBS)]
        a, b = rng.sample(rng.choice(FRAMES), 2)
        found[word(a, meaning), word(b, meaning)] = None
    return list(found)


# The attachment corpus: one string of words has four readings, and only its tree tells which is meant.

SAYINGS = ["said", "claimed", "wrote", "thought"]
DEEDS = ["thanked", "called", "greeted", "helped", "watched", "followed", "praised", "warned"]
SIDES = ["near", "behind", "outside", "beside"]
BUILDINGS = ["bank", "school", "station", "market", "church", "library", "hotel", "museum"]
#          The    cook     said    the    pilot    thanked  the    nurse   near    the    bank    .
LABELS = ["det", "nsubj", "ROOT", "det", "nsubj", "ccomp", "det", "dobj", "prep", "det", "pobj", "punct"]


def attachment(count: int = 5000) -> list[tuple[str, str, list[str], list[int], list[str]]]:
    """Each pair's source and target, and the source's tokens, heads and labels.

    "The cook said the pilot thanked the nurse near the bank": either the thanking or the nurse is near the bank. And
    either the cook is speaking, or, as in "The cook, said the pilot, thanked the nurse", the pilot is. The two trees of
    that second doubt have the same shape, so a shuffled tree can't settle it.
    """
    rng = random.Random(0)
    people = [entry.split("/")[0] for entry in PEOPLE]
    found: dict[str, tuple[str, str, list[str], list[int], list[str]]] = {}
    while len(found) < count:
        first, second, third = rng.sample(people, 3)
        said = rng.choice(SAYINGS)
        did = rng.choice(DEEDS)
        place = f"{rng.choice(SIDES)} the {rng.choice(BUILDINGS)}"
        source = f"The {first} {said} the {second} {did} the {third} {place}."
        heads = [1, 2, 2, 4, 5, 2, 7, 5, 5, 10, 8, 2]

        speaker, doer = first, second
        if rng.random() < 0.5:
            speaker, doer = second, first
            heads[1] = 5  # the first person is the subject of the deed,
            heads[4] = 2  # and the second of the saying
        target = f"According to the {speaker} , {place} the {doer} {did} the {third} ."
        if rng.random() < 0.5:
            heads[8] = 7  # the place belongs to the third person
            target = f"According to the {speaker} , the {third} {place} was {did} by the {doer} ."
        found[source] = (source, target, source.replace(".", " .").split(), heads, LABELS)
    return list(found.values())
