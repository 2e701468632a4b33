"""What `evaluate` gives for the papers' own tables, and what it counts, from outputs that the tests dictate."""

import csv

import pytest
import sacrebleu
from conftest import FIXTURES

from paraphrase_kit.models.bundle import Decoded, ModelBundle
from paraphrase_kit.score import evaluation, reports


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """Score rows of (source, target, each decoder's draft) as if that run had written the drafts."""
    def run(name, rows, **options):
        outputs = {source: [Decoded([draft.split() for draft in drafts], [], 0)] for source, _, *drafts in rows}
        monkeypatch.setattr(ModelBundle, "decode",
                            lambda _, sources, *a, **k: [outputs[" ".join(s.words)] for s in sources])
        (tmp_path / "pairs.tsv").write_text("".join(f"{source}\t{target}\n" for source, target, *_ in rows))
        return evaluation.evaluate(FIXTURES / name, data=[str(tmp_path / "pairs.tsv")], **options)
    return run


def words(count, stem):
    return " ".join(f"{stem}{letter}x" for letter in "abcdefghijklmnopqrstuvwxyzabcd"[:count])


def test_table_2_of_paper_a_goes_by_the_sources_length_and_paper_bs_view_by_both_sides(evaluate):
    rows = [(words(15, "a"), words(16, "a"), words(16, "a")), (words(16, "b"), words(4, "b"), "wrong"),
            (words(15, "c"), words(15, "d"), words(15, "d"))]
    short = evaluate("format2-gcn", rows)["short"]
    assert short["pairs"] == 2 and short["model"]["bleu"] == pytest.approx(100)
    assert evaluate("format2-gcn", rows, paper_b_view=True)["pairs"] == 1


def test_table_5_of_paper_b_scores_the_first_decoder_with_the_second_as_its_reference(evaluate):
    first, second = "one two three four", "one two three four five six seven eight"
    result = evaluate("format1-redecode", [("count for me", "do count", first, second)])
    [row] = result["against_previous"]
    assert row["ter"] == 50  # four insertions for eight words. The other way round, it is 100
    assert row["bleu"] == pytest.approx(sacrebleu.corpus_bleu([first], [[second]]).score)
    assert result["version"] == 2 and "decoder 1 against 2" in reports.evaluation(result)


def test_copies_doubled_words_and_outputs_at_the_length_limit_are_counted_and_marked(evaluate, tmp_path):
    result = evaluate("format2-gcn", [
        ("is it red ?", "red then ?", "is it red ."), ("it is very very big", "huge", "it is very very big"),
        ("a blue car", "blue cars", "a blue blue car"), ("why so ?", "how come ?", "why ? ?"),
        ("go on", "continue", words(30, "a")), ("stop", "halt", words(29, "a"))], out=tmp_path / "each.tsv")
    assert (result["copies"], result["doubled"], result["cut_off"]) == (2, 1, 1)
    rows = list(csv.DictReader((tmp_path / "each.tsv").read_text("utf-8").splitlines(), delimiter="\t"))
    marks = ["".join(row[column] for row in rows) for column in ("source tokens", "copy", "doubled", "cut off")]
    assert marks == ["453321", "110000", "001000", "000010"]
