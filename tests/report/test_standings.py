import numpy as np
import pandas as pd

from saltrain.report.standings import against, leaders


def test_leaders_follow_each_metrics_direction_and_share_a_tie():
    means = {"cc": [0.3, 0.1 + 0.2, 0.2], "kl": [2, np.nan, 1], "nss": [np.nan] * 3}
    rows = pd.DataFrame(means).assign(model=list("abc")).melt("model", var_name="metric", value_name="mean")
    assert leaders(rows) == {"cc": ["a", "b"], "kl": ["c"]}


def test_a_pair_is_turned_round_with_its_interval():
    rows = [("a", "b", 2, 1, 5), ("a", "c", 0, 0, 0), ("b", "c", 7, 6, 9)]
    found = against(pd.DataFrame(rows, columns=["model", "other", "difference", "low", "high"]), "b")
    assert found[["model", "other", "mean", "low", "high"]].to_numpy().tolist() == [
        ["a", "b", 2, 1, 5],
        ["c", "b", -7, -9, -6],
    ]
