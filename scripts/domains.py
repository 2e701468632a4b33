"""Synthetic corpora of narrow domains. Each is a grammar, which also judges an answer.

    python scripts/domains.py travel 1500 > travel.tsv

The wordings on one line mean the same. A slot's values before the `|` are in the pairs, and those after it are not.
The checks' limits were tuned on `shop`, and never on `travel`.
"""

import random
import re
import sys


class Domain:
    def __init__(self, intents, one_way=False, **values):
        self.intents = [line.split(" / ") for line in intents.replace("/\n", "/ ").strip().splitlines()]
        self.one_way = one_way
        self.known, self.new = ({slot: listed.split(" | ")[k].split(", ") for slot, listed in values.items()}
                                for k in (0, 1))

    def draw(self, rng, values):
        """Two wordings of one intent, with the same values."""
        wordings = rng.choice(self.intents)
        filling = {slot: rng.choice(listed) for slot, listed in values.items()}
        return tuple(wording.format(**filling) for wording in (wordings if self.one_way else rng.sample(wordings, 2)))

    def pairs(self, count=1500):
        rng = random.Random(0)
        found = {}
        while len(found) < count:
            found[self.draw(rng, self.known)] = None
        return list(found)

    def inputs(self, new=False, count=200):
        """Sentences that none of the first 1,500 pairs has. With `new`, no pair has their values either."""
        rng = random.Random(1)
        seen = {text for pair in self.pairs() for text in pair}
        drawn = [self.draw(rng, self.new if new else self.known)[0] for _ in range(10 * count)]
        return [text for text in dict.fromkeys(drawn) if text not in seen][:count]

    def meaning(self, text):
        """The intent and the values. None if the grammar can't write the sentence, in any case."""
        slots = {slot: f"(?P<{slot}>{'|'.join(map(re.escape, listed + self.new[slot]))})"
                 for slot, listed in self.known.items()}
        for intent, wordings in enumerate(self.intents):
            for wording in wordings:
                pattern = wording.replace("?", r"\?").replace(".", r"\.").format(**slots)
                if found := re.fullmatch(pattern, text, re.IGNORECASE):
                    return intent, {slot: value.lower() for slot, value in found.groupdict().items()}
        return None


SHOP = Domain("""
Is the {item} in stock in {colour}? / Have you got any {colour} {item} left? /
Please check whether you have the {item} in {colour}. / I am looking for your {colour} {item}. /
Can I still get the {item} in {colour}? / Do you sell the {colour} {item} at the moment?
Where is the {item} from order {order}? / Can you track the {item} in order {order} for me? /
Order {order} has my {item}, and I wonder where it is. / I need the location of my {item}, order {order}. /
Tell me how far the {item} of order {order} has got. / Any news on order {order}, the one with the {item}?
I want to cancel the {item} in order {order}. / Please take the {item} off order {order}. /
Order {order} should no longer include the {item}. / Do not send the {item} from order {order}. /
Could you drop my {item} from order {order}? / I changed my mind about the {item} in order {order}.
Can I pay for the {item} with {payment}? / Do you accept {payment} for the {item}? /
I would like to use {payment} to buy the {item}. / Is {payment} an option when I order the {item}? /
Tell me if the {item} can be bought with {payment}. / Will {payment} work for this {item}?
How much is the {colour} {item}? / What does the {item} cost in {colour}? / Tell me the price of the {colour} {item}. /
I wonder what you charge for the {item} in {colour}. / What would I pay for your {colour} {item}? /
Give me a quote for the {item} in {colour}.
Do you ship the {item} to {city}? / Can the {item} be delivered to {city}? /
I live in {city} and want the {item} sent here. /
Is delivery to {city} possible for the {item}? / Tell me whether the {item} can reach {city}. /
Would you send the {item} as far as {city}?
The {item} in order {order} arrived broken. / Order {order} came with a damaged {item}. /
I opened order {order} and the {item} was in pieces. / My {item} did not survive the trip, order {order}. /
There is damage to the {item} from order {order}. / You sent me a broken {item} in order {order}.
I want my money back for the {item} by {day}. / Please refund the {item} by {day}. /
By {day} I expect a refund for the {item}. / Could you repay me for the {item} no later than {day}? /
The {item} must be refunded by {day}. / Return what I paid for the {item} by {day}.
Is your {city} store open on {day}? / Can I visit the shop in {city} on {day}? / Do you open on {day} in {city}? /
Tell me if the {city} branch works on {day}. / On {day}, will the doors be open in {city}? /
I wonder whether the store in {city} opens on {day}.
Can I collect the {item} in {city}? / I would like to pick up the {item} at your {city} store. /
Is collection of the {item} possible in {city}? / Hold the {item} for me at the {city} branch. /
Let me fetch the {item} myself in {city}. / In {city}, may I come for the {item}?
Please deliver order {order} on {day}. / I want order {order} to come on {day}. /
Can you bring order {order} on {day}? /
{day} is the day I need order {order}. / Schedule order {order} for {day}. / Set the delivery of order {order} to {day}.
Send order {order} to {city} instead. / Please change the address of order {order} to {city}. /
Order {order} should now go to {city}. / Can you redirect order {order} to {city}? /
I moved to {city}, so order {order} must follow. / My new address for order {order} is in {city}.
Can I swap my {item} for one in {colour}? / I would rather have the {item} in {colour}. /
Please exchange the {item} for the {colour} version. / Replace my {item} with the {colour} model. /
Is it possible to change the {item} to {colour}? / I want to trade this {item} for the {colour} kind.
I was charged twice for order {order} on {payment}. / Order {order} shows up two times on {payment}. /
Why did {payment} bill me double for order {order}? / There is a duplicate {payment} charge for order {order}. /
You took the money for order {order} twice through {payment}. / My {payment} statement lists order {order} twice.
Please wrap the {item} in {colour} paper. / I want {colour} gift wrap for the {item}. /
Can the {item} come wrapped in {colour}? / Use {colour} wrapping on the {item}. /
The {item} is a gift, so wrap it in {colour}. / Could you put {colour} paper around the {item}?
Is the {item} on sale on {day}? / Will there be a discount on the {item} on {day}? /
Does the {item} get cheaper on {day}? /
Tell me if {day} brings an offer on the {item}. / On {day}, can I get the {item} for less? /
I hope for a deal on the {item} this {day}.
Send me the invoice for order {order} by {day}. / I need the bill of order {order} by {day}. /
By {day}, please mail a receipt for order {order}. / Could I have proof of purchase for order {order} by {day}? /
The invoice of order {order} must reach me by {day}. / Make sure I get the receipt of order {order} by {day}.
The {item} is missing from order {order}. / Order {order} came without the {item}. /
I did not find the {item} in order {order}. / You forgot my {item} in order {order}. /
Why was there no {item} in order {order}? / Everything in order {order} arrived except the {item}.
Add the {item} to order {order}. / I also want the {item} in order {order}. /
Can order {order} include the {item} too? /
Please extend order {order} with the {item}. / Put the {item} into order {order} as well. /
Order {order} needs one more thing, the {item}.
Can you repair my {item} in {city}? / I need my {item} fixed in {city}. / Is there a workshop in {city} for my {item}? /
Who mends my {item} in {city}? / My {item} needs service, and I am in {city}. /
Find me a repair for the {item} near {city}.
Tell me when the {colour} {item} is back. / Notify me once you restock the {item} in {colour}. /
I want an alert for the {colour} {item}. / Can you write to me when the {item} returns in {colour}? /
Put me on the waiting list for the {colour} {item}. / Let me know as soon as the {item} comes in {colour} again.
My {payment} payment for the {item} failed. / I could not buy the {item} with {payment}. /
Why was {payment} declined for the {item}? / The checkout refused {payment} for my {item}. /
Paying for the {item} by {payment} does not work. / Something went wrong with {payment} when I bought the {item}.
How long does the {item} take to reach {city}? / When would the {item} arrive in {city}? /
Tell me the shipping time of the {item} to {city}. / How many days until {city} gets the {item}? /
I wonder how soon the {item} can be in {city}. / What is the wait for the {item} in {city}?
Call me on {day} about the {item}. / I would like a phone call on {day} about the {item}. /
Can someone ring me about the {item} on {day}? / Let us discuss the {item} by phone on {day}. /
On {day}, please phone me regarding the {item}. / Book a call about the {item} for {day}.
""", item="lamp, kettle, jacket, sofa, desk, blender, backpack, mirror, rug, toaster, scarf, tent, monitor, pillow, "
          "coffee table, rain coat, office chair, helmet, vase, wallet | hammock, stapler, teapot, ladder, yoga mat, "
          "bread knife, cardigan, trampoline",
    colour="red, blue, green, black, white, grey, yellow, brown, dark blue, pink | teal, maroon, beige, pale violet",
    order=", ".join(map(str, range(1001, 9000, 137))) + " | 90210, 555, 31337, 777123",
    payment="PayPal, Visa, cash, Klarna, Apple Pay, bank transfer | Bitcoin, Amex, Diners Club",
    city="Berlin, Paris, Leeds, Madrid, Oslo, Dublin, New York, Vienna, Lyon, Porto | Tartu, Ghent, San Remo, Bergen",
    day="Monday, Tuesday, Wednesday, Thursday, Friday | Saturday, Sunday, Boxing Day")

TRAVEL = Domain("""
Book me a flight from {start} to {end}. / I need to fly to {end} from {start}. /
Are there seats on a plane that leaves {start} for {end}? / Get me to {end} by air, starting in {start}. /
I am in {start} and want a plane ticket to {end}. / Could you reserve air travel between {start} and {end}?
When is the last train from {start} to {end}? / How late can I leave {start} for {end} by rail? /
Tell me the final departure to {end} at {start} station. / I need the latest rail connection from {start} to {end}. /
What time do trains to {end} stop running from {start}? / Look up the night's last service out of {start} towards {end}.
I need a room in {end} for {count} nights. / Find me a hotel for {count} nights in {end}. /
Where can I sleep in {end} for {count} nights? / We are staying {count} nights in {end} and have no hotel yet. /
Please arrange {count} nights of lodging in {end}. / Is any accommodation free in {end} for {count} nights?
Cancel booking {code} for {name}. / {name} is not travelling, so drop booking {code}. /
Please void reservation {code} in the name of {name}. / Booking {code} of {name} is no longer needed. /
Can you call off the trip of {name} under {code}? / I want reservation {code} for {name} deleted.
Move booking {code} to {month}. / Can I travel in {month} with booking {code} instead? /
I would like reservation {code} postponed until {month}. / {month} suits me better for booking {code}. /
Please change the date of {code} to some time in {month}. / Is it possible to shift {code} into {month}?
May I take my {thing} to {end}? / Is my {thing} allowed on the way to {end}? /
I wonder if they let me bring my {thing} to {end}. / Tell me the rules for carrying my {thing} to {end}. /
Will anyone object to my {thing} on the {end} trip? / Check that the {thing} can come with me to {end}.
I lost my {thing} in {start}. / My {thing} went missing in {start}. / Has anybody in {start} found my {thing}? /
I can't find my {thing} since I was in {start}. / Please report my {thing} as lost at {start}. /
Somewhere in {start} I left my {thing} behind.
I would like a {diet} meal on booking {code}. / Add {diet} food to reservation {code}. /
For {code}, please serve something {diet}. / Can the dinner on {code} be {diet}? /
Note on booking {code} that I only eat {diet} dishes. / Make the menu {diet} for reservation {code}.
What is the weather like in {end} in {month}? / Tell me about the {month} climate of {end}. /
How warm does {end} get during {month}? / I wonder what temperatures {month} brings to {end}. /
Describe a typical {month} day in {end}. / In {month}, what conditions should I expect in {end}?
Does {name} need a visa for {end}? / Can {name} enter {end} without a visa? /
Check the entry papers that {end} requires of {name}. / I am unsure whether {end} asks {name} for a visa. /
Is a visa compulsory when {name} goes to {end}? / Find out if {name} must apply for a permit to visit {end}.
I want to rent a {car} in {end}. / Do you have a {car} for hire in {end}? / Reserve a {car} for my stay in {end}. /
In {end} I will need to drive a {car}. / Where in {end} can I get a rental {car}? /
Please have a {car} waiting for me in {end}.
Upgrade {name} on booking {code}. / Can {name} get a better seat on {code}? /
Please move {name} to first class, reservation {code}. / On booking {code}, {name} wants a higher cabin. /
I will pay extra so that {name} sits up front on {code}. / Is there a premium place for {name} under {code}?
Add {count} bags to booking {code}. / I am bringing {count} suitcases on reservation {code}. /
Can {code} cover {count} pieces of luggage? / Booking {code} needs an allowance of {count} bags. /
Please register {count} cases for {code}. / There will be {count} checked items on {code}.
Is the flight from {start} to {end} late? / Will we land in {end} on time after leaving {start}? /
Check for delays between {start} and {end}. / I fear that the {start} plane to {end} is behind schedule. /
Give me the status of the service to {end} from {start}. / Has the departure from {start} for {end} been held up?
How much is a ferry from {start} to {end}? / What does the boat to {end} cost from {start}? /
Quote me the sea fare between {start} and {end}. / I want the price of sailing from {start} to {end}. /
Is it expensive to reach {end} by ship from {start}? / Tell me what I would pay to cross from {start} to {end}.
Send the ticket for {code} to {name}. / {name} should receive the ticket of booking {code}. /
Could you forward the travel documents of {code} to {name}? / Please email {name} the pass for reservation {code}. /
Make sure that {name} gets a copy of ticket {code}. / I want the papers for {code} delivered to {name}.
{name} needs a wheelchair in {start}. / Please arrange mobility help for {name} at {start}. /
Can someone assist {name} through the {start} terminal? / At {start}, {name} cannot walk to the gate. /
Book special assistance in {start} for {name}. / Is a wheelchair available to {name} in {start}?
Insure my {thing} for {count} days. / I want {count} days of cover for my {thing}. /
Can my {thing} be protected for {count} days? / Sell me a policy on the {thing} that lasts {count} days. /
For {count} days, my {thing} needs insurance. / What about a guarantee for my {thing} over {count} days?
Reserve a {diet} restaurant for {count} people. / We are {count} and want to eat {diet} tonight. /
Is there a table for {count} at a {diet} place? / Find {diet} dining for a party of {count}. /
Our group of {count} is looking for {diet} cuisine. / Where can {count} guests get a {diet} dinner?
Are there guided tours of {end} in {month}? / I would like a guide to show me {end} in {month}. /
List the {month} excursions around {end}. / What sightseeing does {end} offer during {month}? /
In {month} we hope to join a walk through {end}. / Sign me up for a {month} tour in {end}.
Where can I park my {car} in {start}? / I need a space for my {car} at {start}. /
Does {start} have a garage that takes my {car}? / Find parking in {start} for the {car}. /
My {car} has to stay in {start} while I am away. / Tell me where to leave the {car} in {start}.
Pick up {name} at {time}. / {name} needs a taxi at {time}. / At {time}, please send a driver for {name}. /
Can a cab collect {name} at {time}? / Order a ride for {time} in the name of {name}. /
I want a transfer for {name} that starts at {time}.
""", start="Rome, Lisbon, Hamburg, Glasgow, Riga, Naples, Tel Aviv, Zurich, Malmo, Cork | Bilbao, Tromso, La Paz, Graz",
    end="Athens, Cairo, Tokyo, Lima, Boston, Hong Kong, Nice, Split, Dubai, Prague | Hanoi, Accra, Buenos Aires, Turku",
    count="2, 3, 4, 5, 6, 7, 8, 10, 12 | 9, 11, 15, 21",
    code=", ".join(f"{letters}{number}" for letters in ("QX", "LM", "ZR") for number in range(104, 990, 61))
         + " | AB12, TT9031, KY555",
    name="Anna, Mr Okafor, Priya, Tom Baker, Lucia, Ms Chen, Omar, Greta, Jonas, Mei | Zoltan, Ingrid Holm, Kwame",
    month="January, March, April, June, July, September, October, December | February, August, November",
    thing="camera, laptop, guitar, bicycle, stroller, drone, golf bag, umbrella, tablet, surfboard | cello, kayak, "
          "sewing machine, telescope",
    diet="vegan, vegetarian, halal, kosher, dairy free | paleo, pescatarian, keto",
    car="van, convertible, minibus, scooter, jeep, camper, sports car | limousine, tractor, pickup truck",
    time="6:30, 7:15, 9:00, noon, 14:45, 18:20, midnight | 5:05, 23:10, dawn")

ONE_WAY = Domain("""
I want to cancel my {kind} {x}. / I would like to cancel my {kind} {x}.
My {kind} {x} is not working. / My {kind} {x} is broken.
Tell me about the {kind} {x}. / Describe the {kind} {x}.
Please send me the {kind} {x}. / Could you send me the {kind} {x}?
""", one_way=True,
    kind="new, old, basic, premium, mobile, home, office, family, student, second, spare, travel, business, digital, "
         "monthly, yearly, shared, main | deluxe, seasonal, rural",
    x="plan, router, phone, card, account, modem, tablet, printer, contract, charger, camera, speaker, headset, pass, "
      "licence, subscription, keyboard, monitor, alarm, meter, sensor, app, ticket, voucher, cable, battery, laptop, "
      "watch, package, number | thermostat, doorbell, projector, smoke detector")

MODAL = Domain("""
Ich möchte den {kind} Wagen {when} in {city} abholen. / Ich will den {kind} Pkw {when} in {city} abholen.
Ich möchte {when} den {kind} {x} kaufen. / Ich will {when} den {kind} {x} kaufen.
Er möchte den {x} im Laden in {city} {when} sehen. / Er will den {x} im Geschäft in {city} {when} sehen.
""", kind="alten, neuen, roten, kleinen, großen, blauen, teuren, billigen, grünen, weißen | gelben, schmalen",
    when="heute, morgen, jetzt, bald, später, am Montag, am Freitag, am Abend | übermorgen, am Sonntag",
    city="Berlin, Bonn, Köln, Ulm, Kiel, Mainz, Graz, Wien, Bern, Basel, Essen, Trier | Jena, Bad Ems",
    x="Tisch, Teppich, Koffer, Schrank, Mantel, Sessel, Spiegel, Stuhl, Ofen, Drucker, Hut, Ring | Besen, Kessel")

DOMAINS = dict(shop=SHOP, travel=TRAVEL, one_way=ONE_WAY, modal=MODAL)

if __name__ == "__main__":
    for pair in DOMAINS[sys.argv[1]].pairs(int(sys.argv[2])):
        print(*pair, sep="\t")
