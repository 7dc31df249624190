from dataclasses import replace

import numpy as np

from tests.clients import SPLIT, LocalClients, dataset
from tests.driving import line
from tests.parsing import finished_from
from tsfinder.config_loading import load_settings
from tsfinder.evaluation import views
from tsfinder.evaluation.baselines import NoReferrer, RateRules
from tsfinder.evaluation.experiments import Bench
from tsfinder.evaluation.own_labels import FOLDS, in_fold
from tsfinder.federated.dataset import Client, Dataset

EVENING = 20 * 3600


def test_rate_rules_flag_a_busy_day_and_a_fast_run():
    def flagged(log):
        data = Dataset.of(finished_from(log, assignments=["model.profile=paper"]), False)
        return RateRules().run(data, SPLIT, None).sessions.confusion()[0, 1]

    assert [flagged(line(EVENING + 2 * n) for n in range(count)) for count in (9, 10)] == [0, 1]
    assert flagged(line(EVENING + 3 * n) for n in range(10)) == 0
    assert [flagged([*(line(60 * n) for n in range(count)), line(EVENING)]) for count in (799, 800)] == [0, 1]


def test_withheld_families_are_out_of_training_and_alone_in_the_test():
    data = dataset("a")
    hidden = views.withheld_families(data, SPLIT)

    known = data.without(hidden).between(None, None)

    assert hidden.any()
    assert data.is_crawler[known].any()
    assert not np.isin(data.family[known], data.family[hidden]).any()


def test_a_small_site_keeps_its_test_sessions():
    data = dataset("a", 600)
    small = data.without(views.all_but_a_small_site(data, SPLIT))
    assert len(small.between(None, SPLIT.validate_until)) == 200
    assert list(small.between(SPLIT.validate_until, None)) == list(data.between(SPLIT.validate_until, None))


def test_each_ablation_is_another_model_on_the_same_sessions():
    bench = Bench(LocalClients(), [Client("a", None)], {"a": SPLIT}, load_settings(None, ["federated.rounds=1"]))

    results = {result.name: result.sites["a"].sessions for result in bench.ablations()}

    assert (len(results), len({counts.sessions for counts in results.values()})) == (10, 1)
    assert len({counts.total_loss for counts in results.values()}) >= 8  # ratios above the data's own change nothing


def test_the_rule_on_referrers_and_who_counts_as_unseen():
    log = [line(), line(EVENING), line(EVENING, client="192.0.2.2", referrer="https://elsewhere.example/")]

    found = NoReferrer().run(Dataset.of(finished_from(log, assignments=["model.profile=paper"]), False), SPLIT, None)

    assert found.sessions.confusion()[0].tolist() == [1, 1]
    assert found.unseen.confusion()[0].tolist() == [1, 0]


def test_a_fold_hides_every_row_of_its_visitors_and_of_no_other():
    data = dataset("a", from_evidence=True)
    data = replace(data, under_test=~data.is_copy & (np.arange(len(data.kind)) % 4 == 0))

    folds = np.array([in_fold(fold, data, SPLIT) for fold in range(FOLDS)])

    assert folds.any(axis=1).all()
    assert (folds.sum(axis=0) == np.isin(data.visitor, data.visitor[data.under_test])).all()
    assert not any(np.isin(data.visitor[~hidden], data.visitor[hidden]).any() for hidden in folds)
