"""Each task's check, in this process: it passes right answers, and refuses each typical slip for its own reason."""

import ast

import pytest
from hand_in_files import solution

from labs.grader import answer_key, course
from labs.grader.attempt import RIGHT, Attempt, judge
from labs.grader.checking import ROOT
from labs.solutions.mistakes import MISTAKES

each_lab = pytest.mark.parametrize("lab", course.LABS)


def verdict(source, lab, name, seed=0, right_replies=None):
    """On the small inputs."""
    exec(source, answers := {"__name__": "answers"})
    checks = course.stages(course.tasks(lab)[name])[0]
    right_replies = right_replies or course.record(checks, answer_key.solutions(lab)[name], seed)
    attempt = Attempt(ROOT / "answers.py", lab, name, seed, right_helpers=False, modules={}, stalls={})
    return judge(attempt, checks, answers[name], right_replies)


@each_lab
def test_an_untouched_stub_scores_nothing_and_gets_no_hint(lab):
    starter = (ROOT / f"labs/lab{lab}.py").read_text("utf-8")
    for name in course.tasks(lab):
        assert verdict(starter, lab, name)[::2] == ("unwritten", "")


@each_lab
def test_every_task_has_a_typical_mistake_and_each_is_refused_for_its_own_reason(lab):
    assert {mistake.task for mistake in MISTAKES[lab]} == set(course.tasks(lab))
    for mistake in MISTAKES[lab]:
        assert solution(lab).count(mistake.right) == 1, mistake
        kind, fault, hint = verdict(solution(lab).replace(mistake.right, mistake.wrong), lab, mistake.task)
        assert kind == "wrong" and hint, mistake
        assert mistake.complaint in fault + hint, (mistake, fault, hint)


@each_lab
def test_a_solution_has_its_starters_signatures_and_given_code(lab):
    def functions(source):
        found = {}
        for node in ast.parse(source).body:
            for function in node.body if isinstance(node, ast.ClassDef) else [node]:
                if isinstance(function, ast.FunctionDef):
                    body = function.body[1:] if ast.get_docstring(function) else function.body
                    found[node.name, function.name] = ast.unparse(function.args), ast.unparse(body)
        return found

    solved = functions(solution(lab))
    for name, (arguments, body) in functions((ROOT / f"labs/lab{lab}.py").read_text("utf-8")).items():
        assert solved[name][0] == arguments
        assert "NotImplementedError" in body or solved[name][1] == body


def test_the_seed_decides_the_inputs_so_that_remembered_results_fail():
    checks = course.stages(course.tasks(3)["rouge_l"])[0]
    remembered = course.record(checks, answer_key.solutions(3)["rouge_l"], seed=0)
    reciter = f"results = iter({remembered})\ndef rouge_l(hyp, ref): return next(results)"
    assert verdict(reciter, 3, "rouge_l", seed=0) == RIGHT
    assert "should be" in verdict(reciter, 3, "rouge_l", seed=1).fault


def test_an_answer_that_draws_random_numbers_doesnt_move_the_inputs():
    noisy = "    import random\n    random.seed(1)\n    torch.rand(3)\n    query = s @ W.T"
    assert verdict(solution(1).replace("    query = s @ W.T", noisy), 1, "additive_energies") == RIGHT


@pytest.mark.parametrize("lab, name, source", [
    (3, "bleu", "from metrics import bleu"),
    (4, "draw", "import redecode\ndef draw(*arguments): return redecode.draw(*arguments)"),
    (2, "adjacency", "import data, torch\ndef adjacency(h): return data.adjacency_matrix(*[torch.tensor([h])] * 2)[0]"),
])
def test_the_projects_own_code_is_no_answer(lab, name, source):
    assert verdict(source, lab, name).hint == "Write this one yourself."


@pytest.mark.parametrize("name, right, borrowed", [
    ("attend", "alpha @ v", "nn.functional.scaled_dot_product_attention(q, k, v, mask)"),
    ("causal_mask", "torch.ones(I, I, dtype=torch.bool).tril()",
     "nn.Transformer.generate_square_subsequent_mask(I) == 0"),
    ("MultiHead", "self.heads = heads", "self.heads = nn.MultiheadAttention(D, heads).num_heads"),
])
def test_torchs_own_attention_is_no_answer_to_lab_7(name, right, borrowed):
    assert verdict(solution(7).replace(right, borrowed), 7, name).hint == "Write this one yourself."


OTHER_WAYS = """
import torch
from torch import nn
from data import BOS, EOS, PAD

def shift(target):
    previous = target.roll(1, 1)
    previous[:, 0] = BOS
    return previous.masked_fill(target == PAD, PAD)

class Encoder(nn.Module):
    def __init__(self, V, E, H):
        super().__init__()
        self.bridge = nn.Linear(2 * H, H)
        self.gru = nn.GRU(E, H, bidirectional=True)
        self.embed = nn.Embedding(V, E, padding_idx=PAD)

    def forward(self, words):
        outputs, lasts = zip(*(self.gru(self.embed(row[row != PAD])) for row in words))
        h = nn.utils.rnn.pad_sequence(outputs, batch_first=True, padding_value=7)
        return h, self.bridge(torch.stack(lasts).flatten(1)).tanh()

def masked_loss(log_p, target):
    return nn.functional.nll_loss(log_p.mT, target, ignore_index=PAD)

def train(model, optimiser, batches, max_norm):
    losses = []
    for batch in batches:
        log_p = batch.unpad(model.train()(batch.source.words, batch.target))
        loss = -log_p.gather(1, batch.unpad(batch.target)[:, None])
        loss.mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), max_norm)
        optimiser.step()
        model.zero_grad(set_to_none=False)
        losses.append(loss.mean().item())
    return losses

def beam_search(step, s, width, max_length):
    scores, words = torch.zeros(1), torch.tensor([[BOS]])
    for _ in range(max_length):
        log_p, s = step(words[:, -1], s)
        ended = (words == EOS).any(1)
        log_p[ended] = -torch.inf
        log_p[ended, EOS] = 0
        scores, best = (scores[:, None] + log_p).flatten().topk(width)
        parents, word = best // log_p.shape[1], best % log_p.shape[1]
        words, s = torch.cat([words[parents], word[:, None]], 1), s[parents]
    return [(score, row[row != EOS][1:]) for score, row in zip(scores, words)]
"""


@pytest.mark.parametrize("name", ["shift", "Encoder", "masked_loss", "train", "beam_search"])
def test_another_way_to_build_the_model_is_right_too(name):
    assert [verdict(OTHER_WAYS, 6, name, seed) for seed in range(3)] == [RIGHT] * 3


def test_cross_entropy_on_log_probabilities_is_the_same_loss():
    assert verdict(OTHER_WAYS.replace("nll_loss", "cross_entropy"), 6, "masked_loss") == RIGHT


ANOTHER_TRANSFORMER = solution(7) + """
import math

def positions(J, D):
    waves = [math.sin, math.cos]
    return torch.tensor([[waves[m % 2](j / 10000 ** (m // 2 * 2 / D)) for m in range(D)] for j in range(J)])

def attend(q, k, v, mask):
    e = torch.einsum("bkid,bkjd->bkij", q / math.sqrt(k.shape[3]), k)
    alpha = torch.where(mask, e, -1e9).softmax(3)
    return (alpha[..., None] * v[:, :, None]).sum(3), alpha

def head_by_head(self, x, memory, mask):
    parts = [y.chunk(self.heads, 2) for y in (self.query(x), self.key(memory), self.value(memory))]
    heard, alphas = zip(*(attend(*(y[:, None] for y in head), mask.unsqueeze(1)) for head in zip(*parts)))
    return self.output(torch.cat(heard, 3)[:, 0]), sum(alphas)[:, 0] / self.heads

MultiHead.forward = head_by_head
"""


@pytest.mark.parametrize("name", ["positions", "attend", "MultiHead", "Encoder", "Decoder"])
def test_another_way_to_build_the_transformer_is_right_too(name):
    assert verdict(ANOTHER_TRANSFORMER, 7, name) == RIGHT
