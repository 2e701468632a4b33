"""The handouts say what is so, and the experiments, the worked projects and the notebook run."""

import importlib
import json
import math
import re
import shlex
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch

import paraphrase
from labs.experiments import attention, building, leak, scoring, transformer, trees, vae
from labs.grader import course, random_inputs
from labs.grader.checking import ROOT
from labs.project import bag_of_words, graph_attention
from labs.solutions import lab1, lab2, lab3, lab4, lab5, lab6, lab7
from paraphrase_kit import api, cli
from paraphrase_kit.corpus import toy
from redecode import Config, ReDecode

LABS = ROOT / "labs"
each_lab = pytest.mark.parametrize("lab", course.LABS)


@each_lab
def test_a_handout_names_every_task_and_its_worth_and_its_links_and_commands_exist(lab):
    text = (LABS / f"lab{lab}.md").read_text("utf-8")
    assert re.findall(r"^\| `(\w+)` \|", text, re.M) == list(course.tasks(lab))
    assert f"with a point for each name above | {len(course.tasks(lab))} |" in text
    assert re.search(r"\]\(https://(doi|arxiv)\.org/", text)
    assert f"](pictures/lab{lab}.svg)" in text
    assert all(ElementTree.parse(path).find("{*}title").text for path in LABS.glob(f"pictures/lab{lab}*.svg"))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)", text):
        headings = re.findall(r"^#+ (.*)", (LABS / target).read_text("utf-8"), re.M)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in headings]

    commands = [shlex.split(line)[1:] for line in re.findall(r"^python .*", text, re.M)]
    assert ["labs/grade.py", f"labs/lab{lab}.py"] in commands
    for script, *arguments in commands:
        assert (ROOT / script).exists()
        if script == "paraphrase.py":
            assert cli.parse_arguments(arguments)


def test_each_open_question_has_a_model_answer_and_a_rubric_of_three_lines():
    _, *sections = re.split(r"^## Lab \d.*", (LABS / "solutions/questions.md").read_text("utf-8"), flags=re.M)
    assert [re.findall(r"^(\d)\. ", section, re.M) for section in sections] == [["1", "2", "3"]] * len(course.LABS)


@pytest.fixture
def briefly(monkeypatch, tmp_path):
    """In an empty folder, every training is short, and over a small corpus."""
    fit, pairs, attachment = api.fit, toy.pairs, toy.attachment
    monkeypatch.setattr(api, "fit", lambda *data, **flags: fit(*data, **flags | dict(epochs=1)))
    monkeypatch.setattr(toy, "pairs", lambda count=0: pairs(2020 if count > 2000 else 140))
    monkeypatch.setattr(toy, "attachment", lambda count=0: attachment(120))
    monkeypatch.setattr(vae, "STEPS", 2)
    monkeypatch.setattr(vae, "HELD_OUT", 3)
    monkeypatch.setattr(scoring, "EPOCHS", 12)  # enough for a matching 4-gram: without one, the project's BLEU smooths
    monkeypatch.setattr(leak, "EPOCHS", 1)
    monkeypatch.setattr(building, "EPOCHS", 2)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("experiment, rows, pictures", [
    (partial(attention.main, lab1), "Additive Multiplicative Average", 3),
    (partial(trees.main, lab2), "rnn GatedGCN shuffled", 4),
    (partial(vae.main, lab4), "plain multisample free", 1),
    (partial(leak.main, lab5), "start_a: start_b:", 0),
    (partial(transformer.main, lab7), "all-words tree", 4),
], ids=["1", "2", "4", "5", "7"])
def test_an_experiment_runs_to_its_end_on_the_cpu(briefly, capsys, monkeypatch, experiment, rows, pictures):
    fit = api.fit

    def fit_on_the_cpu(*data, **flags):
        assert flags["device"] == "cpu"  # or an answer with torch.zeros(shape) would fail where there is a GPU
        return fit(*data, **flags)

    monkeypatch.setattr(api, "fit", fit_on_the_cpu)
    experiment()
    assert set(rows.split()) <= set(re.findall(r"^\S+", capsys.readouterr().out, re.M))
    assert len([*Path("runs").glob("*.svg"), *Path("runs").glob("*/*.html")]) == pictures


@each_lab
def test_an_experiment_stops_before_it_trains_if_the_tasks_arent_written(briefly, lab, monkeypatch):
    monkeypatch.setattr(api, "fit", None)
    monkeypatch.setattr(paraphrase, "train", None)
    starter = importlib.import_module(f"labs.lab{lab}")
    with pytest.raises(NotImplementedError):
        starter.experiment.main(starter)


def test_lab_3_scores_a_model_of_its_own_as_the_project_does(briefly, capsys):
    scoring.main(lab3)
    out = capsys.readouterr().out
    bleu, _, rouge = re.search(r"^the model (.*)", out, re.M)[1].split()[:3]
    assert float(bleu) > 0
    assert f"The project gives the model BLEU {bleu} and ROUGE-L {rouge}." in out


def test_lab_3_gives_a_run_the_scores_that_the_run_recorded(trained, capsys):
    run = trained("rnn", "--epochs", "6")
    scoring.main(lab3, str(run))
    bleu, _, rouge = map(float, re.search(r"^the model (.*)", capsys.readouterr().out, re.M)[1].split()[:3])
    recorded = json.loads((run / "scores.json").read_text("utf-8"))["model"]
    assert bleu > 0
    assert (bleu, rouge) == pytest.approx((recorded["bleu"], recorded["rougeL"]), abs=0.005)


def test_the_built_model_learns_paraphrases_a_new_word_and_is_kept(briefly, capsys, monkeypatch):
    building.main(lab6, ["Why did the robot sell the lamp?"])
    out = capsys.readouterr().out
    first, last = map(float, re.findall(r"loss (\S+)", out))
    assert last < first
    assert len(out.partition("new to the model: robot\n")[2].splitlines()) == building.WIDTH
    with pytest.raises(SystemExit, match="4 words that the corpus lacks"):
        building.main(lab6, ["Colourless green ideas sleep furiously."])

    building.main(lab6, ["Why did the robot sell the lamp?"])
    again = capsys.readouterr().out
    assert "epoch" not in again and again.endswith(out.partition("new to the model")[2])

    monkeypatch.setattr(lab6, "shift", lambda target: target)  # other code mustn't be given the kept model
    building.main(lab6, ["Why did the robot sell the lamp?"])
    assert "epoch" in capsys.readouterr().out


def test_the_race_scores_the_transformer_the_gru_and_copying(pairs_file, capsys, tmp_path):
    transformer.main(lab7, ["--data", str(pairs_file), "--seconds", "0.2"])
    rows = {line.split()[0]: line.split()[1:] for line in capsys.readouterr().out.splitlines()[3:6]}
    assert list(rows) == ["Transformer", "GRU", "copying"]
    assert rows["Transformer"][0] != rows["GRU"][0]  # their sizes
    assert rows["copying"][1] == "100.0"
    with pytest.raises(SystemExit, match="The race can't start.*absent.tsv"):
        transformer.main(lab7, ["--data", str(tmp_path / "absent.tsv")])


# The term project

def test_the_guides_encoder_and_decoder_train_inside_the_additions_of_quick(briefly):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/project.md").read_text("utf-8"), re.S)
    exec("\n".join(blocks), names := {"__name__": "guide"})
    parts = {"encoder": names["Convolution"], "decoder": names["DotProduct"]}
    model = api.load("runs/convolution", parts=parts)
    assert model.settings.copy and model.settings.tie and model.settings.sampled_softmax
    assert model.generate(["The cook sold the lamp."], beam=3, faithful=False, novel=False)[0]
    with pytest.raises(ValueError, match="residual can't work with Convolution"):
        api.fit("toy", model="gcn", preset="quick", out="runs/refused", parts=parts)


@pytest.mark.parametrize("project, part", [(graph_attention, "GraphAttention(heads=4)"),
                                           (bag_of_words, "BagOfWords(weight=2.0)")])
def test_a_worked_change_is_trained_compared_evaluated_and_explained(briefly, monkeypatch, capsys, project, part):
    monkeypatch.setattr(project, "SEEDS", [1, 2])
    monkeypatch.setitem(project.RECIPE, "epochs", 1)
    project.main()
    out = capsys.readouterr().out
    assert part in out and "own-2 has BLEU" in out
    assert "<svg" in (project.FOLDER / "explain.html").read_text("utf-8")


def test_graph_attention_is_a_softmax_over_each_words_neighbours():
    layer = graph_attention.GraphAttention(1, 1)
    layer.W.weight.data.fill_(1)
    layer.a.data.fill_(0)
    layer.b.data.fill_(1)
    h = torch.tensor([1.0, 2.0, 5.0]).log().view(1, 3, 1)  # so that exp(e_uv) is 1, 2 and 5
    A = torch.tensor([[[0, 1.25, 0], [0, 0, 0], [0, 0, 0]]])  # word 2's arc is dropped
    linked = 2 / 3 * h[0, 1, 0].item()
    assert layer(h, A, None).flatten().tolist() == pytest.approx([linked, linked, h[0, 2, 0].item()])


def test_the_bag_of_words_adds_its_term_to_the_stock_loss():
    V = len(random_inputs.VOCABULARY)
    torch.manual_seed(0)
    stock = ReDecode(Config(8, 8, 4), V).eval()
    torch.manual_seed(0)
    own = bag_of_words.BagOfWords(Config(8, 8, 4), V, weight=3.0).eval()
    own.bag.weight.data.zero_()
    own.bag.bias.data.zero_()  # each word costs log V
    batch = random_inputs.batch(3, 5, 6)
    bag = batch.lengths.sum().item() / 3 * math.log(V)
    assert own(batch)[0].item() == pytest.approx(stock(batch)[0].item() + 3 * bag)


def test_the_notebook_was_run_in_order_and_its_code_still_runs(briefly):
    cells = json.loads((LABS / "tour.ipynb").read_text("utf-8"))["cells"]
    cells = [cell for cell in cells if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    names = {"__name__": "__main__"}
    for cell in cells:
        exec("".join(cell["source"]), names)
    assert "<svg" in "".join(cells[-1]["outputs"][-1]["data"]["text/html"])
