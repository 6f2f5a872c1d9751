import re

import numpy as np
import pytest
from scipy import stats

from tests.plot.made_up import made_up
from tests.sweep.samples import BAYES, TREE, customers, run, study, study_of, table_of

FLAGS = ["czech", "norway", "poland", "quartered", "japan", "saltire", "stripes", "canton"]


@pytest.mark.parametrize(
    ("metric", "title", "leader"),
    [
        ("accuracy", "Excess risk", "low"),
        ("log_loss", "Excess log loss", "low"),
        ("brier", "Excess Brier score", "low"),
        ("balanced_accuracy", "Balanced accuracy", "high"),
    ],
)
def test_the_closing_table_follows_the_studys_metric(metric, title, leader):
    lines = repr(made_up(["high", "low"], lambda model, *_: len(model) / 10, metric=metric)).splitlines()
    assert lines[0].startswith(f"{title}, averaged") and lines[3].startswith(leader)


def test_an_interval_stays_within_the_scores_range():
    results = made_up(["a"], lambda model, cell, replicate: [0.001, 0.9][replicate], replicates=2)
    assert results.summary()[["low", "high"]].to_numpy().tolist() == [[0, 1]]


def test_brier_scores_of_two_and_of_more_classes_are_averaged_on_one_scale():
    results = run(study({"bayes": BAYES}, flag=["poland", "czech"]))
    two, three = results.to_pandas().groupby("flag", sort=False)["brier"].mean()
    assert results.summary("brier")["mean"].tolist() == pytest.approx([two, three])
    assert results.summary("brier", by=[])["mean"].item() == pytest.approx((2 * two + three) / 2)


def test_ranks_have_friedmans_test_and_nemenyis():
    risks = np.random.default_rng(0).integers(1, 4, (8, 3)) / 10 + [0, 0.1, 0.3]

    def risk(model, cell, replicate):
        return None if model == "d" else risks[FLAGS.index(cell.flag), "abc".index(model)]

    table = made_up(list("abcd"), risk, flag=FLAGS).ranks().set_index("model")
    ranks = stats.rankdata(risks.round(9), axis=1).mean(axis=0)
    assert table["rank"][list("abc")].tolist() == pytest.approx(ranks)
    assert table["p_friedman"]["a"] == pytest.approx(stats.friedmanchisquare(*risks.round(9).T).pvalue)
    critical = 2.343 * np.sqrt(3 * 4 / (6 * 8))  # Demšar's q for three classifiers at 5%
    assert ranks[1] - ranks[0] < critical < ranks[2] - ranks[0]
    assert table["verdict"].tolist() == ["leader", "unresolved", "behind", "no result"]


def test_several_tables_are_compared_by_ranks():
    tables = [table_of(customers(seed=seed), f"table {seed}") for seed in range(2)]
    results = run(study_of({"a": TREE, "b": TREE}, table=tables))
    assert results.ranks()["verdict"].tolist() == ["tied", "tied"]
    assert [line.split()[:2] for line in repr(results).splitlines()[2:5]] == [
        ["model", "mean"],
        ["a", "1.50"],
        ["b", "1.50"],
    ]


def test_the_table_for_a_paper_escapes_names_and_marks_the_contenders():
    names = ["k_nn & <co>", "50% $x$", "far"]

    def risk(model, cell, replicate):
        usual = dict(zip(names, [0.1 + replicate / 100, 0.13 - replicate / 101, 0.5 + replicate / 99], strict=True))
        return None if (model, cell.n) == ("far", 20) else usual[model]

    table = made_up(dict.fromkeys(names, BAYES), risk, flag="my_flags.Mine", n=[10, 20], label_noise=[0, 0.1]).table()
    assert table.data.iloc[0].tolist()[0] == "0.115 (0.084, 0.146)"
    page, latex = table.to_html(), table.to_latex()
    assert r"k\_nn \& \textless{}co\textgreater{} & 50\% \$x\$ & far" in latex and r"my\_flags.Mine" in latex
    assert not re.search(r"(?<!\\)[_%$<]", latex)
    body = [line.split(" & ")[-3:] for line in latex.splitlines() if "(0." in line]
    assert [[cell.startswith(r"\bfseries") for cell in row] for row in body] == [[True, True, False]] * 4
    assert "k_nn &amp; &lt;co&gt;" in page and "font-weight: bold" in page and page.count("n/a") == 2
    assert table.to_html() == page
