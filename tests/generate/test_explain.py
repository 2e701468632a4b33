"""`trace` gives what the model computed, and the page of `explain` shows it legibly."""

import random
import re
from itertools import combinations
from xml.etree import ElementTree

import pytest
import torch

import paraphrase
from data import Sentence
from paraphrase_kit.generate import page
from paraphrase_kit.generate.tracing import Trace

SENTENCE = "The teacher bought Zork after lunch."
MODELS = [["rnn"], ["gcn"], ["gcn", "--preset", "best"], ["vae-s"], ["vae-iterdec3"]]


def random_tree(J, rng):
    """Its arcs may cross, as those of a shuffled tree do."""
    order = rng.sample(range(J), J)
    heads = [order[0]] * J
    for k in range(1, J):
        heads[order[k]] = rng.choice(order[:k])
    labels = [rng.choice(["cc", "nsubjpass", "compound:prt"]) + f"#{j}" for j in range(J)]
    return Sentence(rng.choices([",", "I", "word", "internationalisation"], k=J), heads, labels)


@pytest.mark.parametrize("flags", MODELS, ids=" ".join)
def test_a_trace_is_of_the_sentence_that_generate_writes(trained, flags):
    model = paraphrase.load(trained(*flags))
    trace = model.trace(SENTENCE)
    (found,), = model.paraphrases([SENTENCE], faithful=False, novel=False)
    assert trace.text == found.text and trace.drafts[-1] == [*found.tokens, "</s>"]
    for draft, attention, p in zip(trace.drafts, trace.attention, trace.probabilities, strict=True):
        assert p.shape == (len(draft), len(trace.words)) and len(attention) == len(draft)
        assert torch.allclose(p.sum(1), torch.ones(len(p)), atol=1e-5)
    taken = trace.probabilities[-1].gather(1, trace.chosen[-1][:, None])
    assert taken.log().mean().item() == pytest.approx(found.score, abs=1e-4)
    assert [gates.shape for gates in trace.gates] == ([(7, 2)] if flags[0] == "gcn" else [])
    assert (trace.z is None) == (model.settings.paper == "A")


def test_a_root_has_no_gates_and_the_page_shows_those_of_the_other_words(trained):
    model = paraphrase.load(trained("gcn"))
    tree = Sentence(["Cooks", "sold", "lamps", "Why"], [1, 1, 1, 3], ["nsubj", "ROOT", "dobj", "ROOT"])
    gates, = model.trace(tree).gates
    assert gates.isnan().tolist() == [[False, False], [True, True], [False, False], [True, True]]
    picture, *_ = re.findall("<svg.*?</svg>", model.explain(tree), re.S)
    assert re.findall(r">(\d\.\d\d|nan)</text>", picture) == [f"{gate:.2f}" for gate in gates[[0, 2]].flatten()]


def test_an_earlier_decoder_took_its_likeliest_words(trained):
    trace = paraphrase.load(trained("vae-iterdec3")).trace(SENTENCE)
    for p, chosen in zip(trace.probabilities[:-1], trace.chosen[:-1], strict=True):
        assert torch.equal(p.argmax(1), chosen)


@pytest.mark.parametrize("J", [1, 5, 20, 40])
def test_each_label_lies_on_its_own_arc_and_no_two_texts_touch(J):
    source = random_tree(J, random.Random(J))
    picture = ElementTree.fromstring(page.tree(source, [[0.25, 0.75]] * J))
    texts = [(float(text.get("x")), float(text.get("y")), text.text) for text in picture.findall("{*}text")]
    for (x1, y1, one), (x2, y2, other) in combinations(texts, 2):
        assert abs(y1 - y2) >= 12 or abs(x1 - x2) >= 7 * (len(one) + len(other)) / 2

    xs = [x for x, _, text in texts if text in source.tokens]
    arcs = [re.fullmatch(r"M(\S+) \d+V(\d+)H(\S+)V\d+", path.get("d")) for path in picture.findall("{*}path")]
    arcs = {float(arc[3]): (float(arc[1]), float(arc[2])) for arc in arcs if arc}  # by the word that each points at
    assert len(arcs) == J - 1
    for x, y, text in texts:
        if "#" in text:
            j = source.labels.index(text)
            start, height = arcs[xs[j]]
            assert start == pytest.approx(xs[source.heads[j]], abs=6)
            assert (x, y) == pytest.approx(((start + xs[j]) / 2, height), abs=4)


def test_a_heat_map_has_a_scale_in_its_cells_colour():
    picture = ElementTree.fromstring(page.heat_map(["a"], ["b", "c"], [[0.3, 0.7]]))
    shades = [float(box.get("fill-opacity")) for box in picture.findall("{*}rect")[1:]]
    assert shades == [tenths / 10 for tenths in range(11)] + [0.3, 0.7]
    assert {"0", "1"} <= {text.text for text in picture.findall("{*}text")}


def test_the_page_gives_each_words_probability_and_runners_up(trained):
    model = paraphrase.load(trained("gcn"))
    trace = model.trace(SENTENCE)
    rows = re.findall(r"<tr><td.*?</tr>", model.explain(SENTENCE))
    assert len(rows) == len(trace.drafts[0])
    best = trace.probabilities[0][0].topk(4)
    expected = [shown for p, word in zip(*best, strict=True) for shown in (trace.words[word], f"{p:.2f}")]
    assert "".join(ElementTree.fromstring(rows[0].replace("&ensp;", "").replace("</td>", " </td>")).itertext()
                   ).split() == expected


def test_only_paper_b_shows_draws_of_z_and_they_are_the_same_each_time(trained):
    model = paraphrase.load(trained("vae-var"))
    before = torch.get_rng_state()
    html = model.explain(SENTENCE)
    assert html == model.explain(SENTENCE) and torch.equal(before, torch.get_rng_state())
    assert sum(map(int, re.findall(r"<li>(\d) of 8", html))) == 8
    assert "draws of z" not in paraphrase.load(trained("gcn")).explain(SENTENCE)


def trace_of(source, draft, gates):
    """Of one decoder that finds each of the draft's words as likely as any other."""
    I, J = len(draft), len(source.tokens)
    return Trace(" ".join(draft), source.tokens, torch.tensor(source.heads), source.labels, torch.zeros(J, J), gates,
                 [draft], [torch.ones(I, J) / J], [torch.ones(I, I) / I], draft, None, [torch.arange(I)])


def test_text_stays_text_wherever_it_stands():
    tag = '<b x="&">'
    source = Sentence([tag, tag], [1, 1], [tag, tag])
    html = page.explanation(tag, tag, trace_of(source, [tag, "</s>"], [torch.eye(2)]), draws=[[tag, tag]])
    assert "<b x" not in html and "&lt;b x=&quot;&amp;&quot;&gt;" in html


def test_a_tree_is_drawn_for_a_layer_without_gates():
    source = Sentence(["a", "b"], [1, 1], ["det", "ROOT"])
    html = page.explanation("gcn", "a b", trace_of(source, ["a"], []))
    assert html.count("<svg") == 2 and ">det<" in html and "↓" not in html
