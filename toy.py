"""The built-in corpus: synthetic English pairs from a small grammar. No claim about the papers rests on it.

A meaning (who does what to what, where) is drawn once and then worded twice, in two different frames.
"""

import random

# The words of one entry are synonyms.
PEOPLE = ["teacher/tutor", "doctor/physician", "child/kid", "student/pupil", "writer/author", "cook/chef",
          "lawyer/attorney",
          "farmer", "pilot", "neighbour", "painter", "nurse"]
THINGS = ["car/automobile", "sofa/couch", "picture/photo", "gift/present", "bike/bicycle", "rug/carpet",
          "parcel/package",
          "piano", "lamp", "boat", "clock", "table"]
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
