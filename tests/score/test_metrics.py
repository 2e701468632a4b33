"""metrics.py and WordNet's reader against sacreBLEU, rouge-score, NLTK and SciPy."""

import json
import os
import random
import re
import string
import subprocess
import sys
import zipfile
from collections import Counter

import numpy as np
import pytest
import sacrebleu
from conftest import ROOT
from nltk.stem.porter import PorterStemmer
from peers import nltk_wordnet, standard_scores
from sacrebleu.metrics.lib_ter import translation_edit_rate
from sacrebleu.significance import PairedTest
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a
from scipy import stats

import metrics
from paraphrase_kit.corpus import readers
from paraphrase_kit.score import reports, seeds, systems, wordnet
from paraphrase_kit.score.scorer import Scorer

WORDS = ["a", "the", "The", "car", "auto", "cars", "big", "large", "dog", "dogs", "walked", "walks", "ran", "run",
         "better", "good", "well", "geese", "goose", "猫", "кот", "é", ",", "?"]


@pytest.fixture(scope="module")
def wordnets(tmp_path_factory):
    theirs = nltk_wordnet(tmp_path_factory.mktemp("nltk"))
    if not theirs:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no WordNet: python paraphrase.py download wordnet")
    return wordnet.find_wordnet(), theirs


def assert_agree(hyps, refs, ours=None, theirs=None):
    scores = Scorer([], refs, ours, "").score(hyps)
    for name, expected in standard_scores(hyps, refs, theirs).items():
        assert scores[name] == pytest.approx(expected, abs=1e-6), name


def garble(rng, words, vocabulary):
    """Move phrases and change words, so that there is something to match and to shift."""
    words = list(words)
    for _ in range(rng.randint(0, 4)):
        start, at = rng.randint(0, len(words)), rng.randint(0, len(words))
        phrase, words[start:start + rng.randint(0, 14)] = words[start:start + rng.randint(0, 12)], []
        words[at:at] = phrase + rng.choices(vocabulary, k=rng.randint(0, 2))
    return words[:80]


def random_corpus(seed):
    rng = random.Random(seed)
    vocabulary, n_refs = rng.sample(WORDS, rng.choice([3, 8, len(WORDS)])), rng.randint(1, 3)
    hyps = [rng.choices(vocabulary, k=rng.choice([0, 1, 2, 3, 5, 9, 14, 20])) for _ in range(rng.choice([1, 2, 12]))]
    return hyps, [[garble(rng, hyp, vocabulary) for _ in range(n_refs)] for hyp in hyps]


def test_random_corpora_agree_without_synonyms():
    for seed in range(40):
        assert_agree(*random_corpus(seed))


def test_random_corpora_agree_with_synonyms(wordnets):
    for seed in range(40, 80):
        assert_agree(*random_corpus(seed), *wordnets)


@pytest.mark.parametrize("hyp_length, ref_length, words", [
    (80, 0, 3), (80, 0, 60), (60, 0, 20), (80, 80, 40), (1, 80, 5), (3, 80, 5), (80, 4, 5), (30, 75, 30), (35, 0, 4)])
def test_long_sentences_agree_where_ters_beam_and_cap_bite(hyp_length, ref_length, words):
    rng, vocabulary = random.Random(hyp_length + words), [f"w{i}" for i in range(words)]
    hyp = rng.choices(vocabulary, k=hyp_length)
    assert_agree([hyp], [[rng.choices(vocabulary, k=ref_length) or garble(rng, hyp[30:] + hyp[:30], vocabulary)]])


def test_ters_tie_breaks_agree():
    rng = random.Random(0)
    for _ in range(1000):
        hyp, ref = (rng.choices("abcd", k=rng.randint(0, 10)) for _ in range(2))
        assert metrics.ter_edits(hyp, ref) == translation_edit_rate(hyp, ref)[0]


def test_a_sentences_bleu_agrees():
    for seed in range(40):
        for hyp, choices in zip(*random_corpus(seed), strict=True):
            theirs = sacrebleu.sentence_bleu(" ".join(hyp), [" ".join(ref) for ref in choices], tokenize="none")
            assert reports.sentence_bleu(hyp, choices) == pytest.approx(theirs.score, abs=1e-6)


def test_13a_agrees():
    rng, theirs = random.Random(0), Tokenizer13a()
    bits = [*string.punctuation, *"..,,--0123ab  é猫\n", "&amp;", "&quot;", "&lt;", "&gt;", "<skipped>", "lt;"]
    for _ in range(5000):
        text = "".join(rng.choices(bits, k=rng.randint(0, 15)))
        assert metrics.tokenize_13a(text) == theirs(text).split()


def test_the_stemmer_agrees_on_made_up_words():
    rng, theirs = random.Random(0), PorterStemmer()
    endings = [*metrics.STEP_1A, *metrics.STEP_2, *metrics.STEP_3, *metrics.STEP_4,
               *["ed", "ing", "ied", "eed", "y", "e", "ll", "logi", "sion", "ly", ""] * 4]
    for _ in range(30_000):
        word = "".join(rng.choices("aeiybltszwh", k=rng.randint(0, 5)) + rng.choices(endings, k=rng.randint(0, 2)))
        assert metrics.stem(word) == theirs.stem(word), word


def test_synonyms_are_looked_up_for_stems(wordnets):
    score = metrics.meteor(["a", "big", "car", "stopped"], ["a", "large", "auto", "stopped"], wordnets[0])
    assert score == pytest.approx(63.89, abs=0.005)


def test_wordnet_reads_the_same_from_a_zip(wordnets, tmp_path):
    place = next(place for place in wordnet.wordnet_places() if place.exists())
    if place.is_dir():
        with zipfile.ZipFile(tmp_path / "packed.zip", "w") as archive:
            for path in place.iterdir():
                archive.write(path, f"wordnet/{path.name}")
        place = tmp_path / "packed.zip"
    assert "auto" in wordnet.find_wordnet(str(place)).synonyms("cars") == wordnets[0].synonyms("cars")


def test_ten_thousand_real_pairs_agree(corpora_folder, wordnets):
    pairs = readers.read([str(corpora_folder / "quora/duplicates.tsv")]).pairs[:10_000]
    assert_agree([metrics.tokenize_13a(pair.source) for pair in pairs],
                 [[metrics.tokenize_13a(pair.target)] for pair in pairs], *wordnets)


def test_the_stemmer_agrees_on_every_real_word(corpora_folder):
    chunks, theirs = set(), PorterStemmer()
    for path in [*corpora_folder.glob("quora/*"), *corpora_folder.glob("coco/*")]:
        chunks.update(re.split(r'[\s"]+', path.read_text("utf-8").lower()))
    words = chunks | set(metrics.tokenize_13a(" ".join(chunks)))
    assert len(words) > 40_000 and [word for word in words if metrics.stem(word) != theirs.stem(word)] == []


@pytest.mark.parametrize("seed", range(20))
def test_welch_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    a, b = (rng.normal(21 + rng.random(), rng.choice([0.02, 0.1, 1]), rng.integers(2, 8)).tolist() for _ in range(2))
    theirs = stats.ttest_ind(a, b, equal_var=False)
    assert seeds.welch(a, b) == pytest.approx(theirs.pvalue, rel=1e-6)
    assert seeds.difference(a, b)[1:3] == pytest.approx(theirs.confidence_interval(), abs=1e-5)


def test_seeds_that_do_not_vary_leave_no_doubt():
    assert seeds.welch([3, 3], [1, 1]) == 0 and seeds.welch([3, 3], [3, 3]) == 1
    assert seeds.difference([3, 3], [1, 1])[1:3] == (2, 2)


def test_the_bootstrap_agrees_with_scipy():
    rng = random.Random(0)
    refs = [[rng.choices(WORDS, k=12)] for _ in range(150)]
    a, b = ([garble(rng, ref, WORDS) for ref, in refs] for _ in range(2))
    counts = [metrics.bleu_counts(hyps, refs) for hyps in (a, b)]
    theirs = stats.bootstrap([np.arange(150)],
                             lambda rows: np.subtract(*(metrics.bleu_parts(c[rows].sum(0))[0] for c in counts)),
                             method="percentile", n_resamples=4000, rng=0)
    ours, gains = metrics.paired_bootstrap(a, b, refs, 4000), theirs.bootstrap_distribution
    assert ours["gain"] == pytest.approx(metrics.bleu(a, refs) - metrics.bleu(b, refs))
    assert (ours["low"], ours["high"]) == pytest.approx(theirs.confidence_interval, abs=0.2 * theirs.standard_error)
    assert ours["p"] == pytest.approx(2 * min((gains <= 0).mean(), (gains >= 0).mean()), abs=0.05)
    assert metrics.paired_bootstrap(a, a, refs)["p"] == 1


def test_about_95_intervals_in_100_hold_the_truth_when_sentences_come_in_groups(monkeypatch):
    """Each system gets a group of 2 to 8 like sentences all right or all wrong: a in 60% of groups, and b in 50%."""
    reference = ["a", "b", "c", "d", "e"]
    wrong, right = metrics.bleu_counts([["x"] * 5, reference], [[reference]] * 2)
    monkeypatch.setattr(metrics, "bleu_counts", lambda is_right, _: np.where(is_right[:, None], right, wrong))
    rng = np.random.default_rng(0)
    held = Counter()
    for _ in range(300):
        groups = np.arange(100).repeat(rng.integers(2, 9, size=100))
        a, b = ((rng.random(100) < chance)[groups] for chance in (0.6, 0.5))  # BLEU is the percentage that is right
        for name, given, samples in ("groups", groups, 200), ("sentences", None, 20):
            test = metrics.paired_bootstrap(a, b, [], samples, given)
            held[name] += test["low"] < 10 < test["high"]
    assert 0.92 < held["groups"] / 300 < 0.98 and held["sentences"] / 300 < 0.7, held


def test_sacrebleus_p_is_one_sided_and_so_half_of_ours():
    rng = random.Random(1)
    refs = [[rng.choices(WORDS, k=12)] for _ in range(150)]
    a, b = ([garble(rng, ref, WORDS) for ref, in refs] for _ in range(2))
    b[:9] = [ref for ref, in refs[:9]]
    systems = [(name, list(map(" ".join, hyps))) for name, hyps in (("b", b), ("a", a))]
    _, scores = PairedTest(systems, {"BLEU": sacrebleu.BLEU(tokenize="none")}, [[" ".join(ref) for ref, in refs]], "bs",
                           n_samples=2000)()
    ours = metrics.paired_bootstrap(a, b, refs, 2000)["p"]
    assert 0.02 < ours < 0.3 and ours / scores["BLEU"][1].p_value == pytest.approx(2, abs=0.5)


def test_score_has_sacrebleus_defaults_and_only_a_line_end_ends_a_line(cli, tmp_path):
    hyps = ["The caf\u00e9\u2028costs $3.50, I\u2019m told.", "", "One\x0ctwo\x85three\rfour five"]
    refs = ["The caf\u00e9 costs $3.50, I'm told.", "Nothing", "one two three four five"]
    (tmp_path / "h").write_bytes("\n".join(hyps).replace("\u00e9", "e\u0301").encode())
    (tmp_path / "r").write_bytes("\r\n".join(refs).encode("utf-16"))
    result = cli("score", "--hyp", "h", "--ref", "r", "--src", "h", "--json")
    scores = json.loads(result.out)
    assert scores["bleu"] == pytest.approx(sacrebleu.corpus_bleu(hyps, [refs]).score)
    assert "--straight-quotes" in result.err
    assert scores["self_bleu"] == pytest.approx(100) and scores["ibleu"] == pytest.approx(0.8 * scores["bleu"] - 20)
    assert scores["signature"].startswith("tok:13a|case:mixed|smooth:exp|nrefs:1|meteor:nltk-")
    scores = json.loads(cli("score", "--hyp", "h", "--ref", "r", "--json", "--tokenize", "none", "--lowercase").out)
    assert scores["ter"] == pytest.approx(sacrebleu.corpus_ter(hyps, [refs]).score)
    scores = json.loads(cli("score", "--hyp", "h", "--ref", "r", "--json", "--straight-quotes", "--lowercase").out)
    assert scores["precisions"] == [100] * 4


def test_score_names_its_troubles(cli, tmp_path, monkeypatch):
    (tmp_path / "h").write_text("a\nb\n")
    (tmp_path / "r").write_text("a\n")
    assert "h has 2 lines but r has 1" in cli("score", "--hyp", "h", "--ref", "r", status=2).err
    (tmp_path / "r").write_text("a\nb\n\n \n")
    assert cli("score", "--hyp", "h", "--ref", "r").out == cli("score", "--hyp", "h", "--ref", "h").out
    assert "index.noun" in cli("score", "--hyp", "h", "--ref", "h", "--wordnet", ".", status=2).err
    monkeypatch.setattr(wordnet, "wordnet_places", list)
    monkeypatch.setattr(systems, "find_wordnet", wordnet.find_wordnet.__wrapped__)
    result = cli("score", "--hyp", "h", "--ref", "h")
    assert "METEOR (no synonyms)" in result.out and "download wordnet" in result.err


@pytest.mark.parametrize("command", ["--help", "generate --help", "score --hyp LICENSE --ref LICENSE"])
def test_light_commands_load_neither_torch_nor_spacy(command):
    result = subprocess.run([sys.executable, "-X", "importtime", "paraphrase.py", *command.split()], cwd=ROOT,
                            capture_output=True, text=True, check=True)
    modules = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "paraphrase_kit.messages" in modules and not modules & {"torch", "spacy"}
