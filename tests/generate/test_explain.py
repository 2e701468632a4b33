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
    shown = re.findall(r'<div class="shaded".*?>(.*?)</div>', model.explain(tree))
    assert shown == [f"{gate:.2f}" for gate in gates[[0, 2]].flatten()]


def test_an_earlier_decoder_took_its_likeliest_words(trained):
    trace = paraphrase.load(trained("vae-iterdec3")).trace(SENTENCE)
    for p, chosen in zip(trace.probabilities[:-1], trace.chosen[:-1], strict=True):
        assert torch.equal(p.argmax(1), chosen)


@pytest.mark.parametrize("J", [1, 5, 20, 40])
def test_each_arc_joins_the_middles_of_its_two_words_and_no_two_share_a_stretch(J):
    source = random_tree(J, random.Random(J))
    words, arcs = [], {}
    for box in ElementTree.fromstring(page.tree(source, [[[0.25, 0.75]] * J])):
        place = [int(line) for line in re.findall(r"\d+", box.get("style").partition(";")[0])]
        if box.get("class") == "arc":
            arcs[box[0].text] = place
        else:
            words.append((box.find("div").text, *place))  # its row, its first column, and how many it spans
    assert [(text, span) for text, _, _, span in words] == [(token, 2) for token in source.tokens]
    assert len(arcs) == J - 1
    for label, (top, start, ground, end) in arcs.items():
        j = source.labels.index(label)
        assert 1 <= top < ground == words[j][1] and (start, end) == (words[j][2] + 1, words[source.heads[j]][2] + 1)
    for (top, a, _, b), (other_top, c, _, d) in combinations(arcs.values(), 2):
        assert top != other_top or max(a, b) <= min(c, d) or max(c, d) <= min(a, b)


def test_a_heat_map_has_a_scale_in_its_cells_colour():
    html = page.heat_map(["a"], ["b", "c"], [[0.2, 1.0, 0.5]])  # the last is of padding
    assert re.findall(r"#0072b2 (\d+)%, white", html) == ["20", "100"]
    assert re.findall(r"; color:(\w+)", html) == ["black", "white"]
    assert re.findall(r'fill="#0072b2" opacity="(.*?)"', html) == [str(tenths / 10) for tenths in range(11)]


def test_the_page_gives_each_words_probability_and_runners_up(trained):
    model = paraphrase.load(trained("gcn"))
    trace = model.trace(SENTENCE)
    rows = re.findall(r"(?s)<tr><td.*?</tr>", model.explain(SENTENCE).partition("runners-up")[2])
    assert len(rows) == len(trace.drafts[0])
    best = trace.probabilities[0][0].topk(4)
    expected = [shown for p, word in zip(*best, strict=True) for shown in (trace.words[word], f"{p:.2f}")]
    assert "".join(ElementTree.fromstring(rows[0].replace("&ensp;", "").replace("</td>", " </td>")).itertext()
                   ).split() == expected


def test_a_page_is_the_same_each_time_and_draws_no_random_number(trained):
    model = paraphrase.load(trained("vae-var"))
    before = torch.get_rng_state()
    assert model.explain(SENTENCE) == model.explain(SENTENCE) and torch.equal(before, torch.get_rng_state())


def trace_of(source, draft, gates):
    """Of one decoder that finds each of the draft's words as likely as any other."""
    I, J = len(draft), len(source.tokens)
    return Trace(" ".join(draft), source.tokens, torch.tensor(source.heads), source.labels, torch.zeros(J, J), gates,
                 [draft], [torch.ones(I, J) / J], [torch.ones(I, I) / I], draft, None, [torch.arange(I)])


def test_text_stays_text_wherever_it_stands():
    tag = '<b x="&">'
    source = Sentence([tag, tag], [1, 1], [tag, tag])
    html = page.explanation(tag, tag, trace_of(source, [tag, "</s>"], [torch.eye(2)]))
    assert "<b x" not in html and "&lt;b x=&quot;&amp;&quot;&gt;" in html


def test_an_arc_that_the_model_never_got_has_no_gate_to_show():
    assert page.tree(Sentence(["a", "b"], [1, 1], ["", "ROOT"]), [[[torch.nan] * 2] * 2]).count(">nan<") == 2


def test_a_tree_is_drawn_for_a_layer_without_gates():
    source = Sentence(["a", "b"], [1, 1], ["det", "ROOT"])
    html = page.explanation("gcn", "a b", trace_of(source, ["a"], []))
    assert ">det<" in html and "gates" not in html
