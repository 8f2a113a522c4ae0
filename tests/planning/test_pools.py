"""The division of the training speakers between an SVM's impostors and the cohort."""

from helpers import Experiment, read_table
from ivecta.config.loading import read_yaml
from ivecta.utils.paths import RECIPE_PATHS

SVM = {"scorer": "svm_cosine"}


def test_dne_recipe_takes_every_training_utterance_as_an_impostor(tmp_path, corpus):
    train_on = read_yaml(RECIPE_PATHS["dne"])["train_on"]
    experiment = Experiment(tmp_path, corpus, tables={"main": [SVM]}, train_on=train_on)
    manifests = experiment.plan().plan.manifests
    [pool] = (item.build_content() for key, item in manifests.items() if key.startswith("pool"))
    assert set(pool.utterance) == set(read_table(corpus).query("set == 'train'")["utterance"])


def test_norm_without_a_cohort_is_rejected(tmp_path, corpus):
    tables = {"main": [SVM | {"norm": "zt"}]}
    experiment = Experiment(tmp_path, corpus, tables=tables, train_on={"cohort": []})
    assert "a system has a norm, but train_on.cohort names no set" in experiment.get_error_message()


def test_fusion_needs_no_cohort(tmp_path, corpus):
    recommended = [SVM, {"scorer": "cosine"}]
    experiment = Experiment(tmp_path, corpus, recommended=recommended, train_on={"cohort": []})
    rules = {job.rule for job in experiment.plan().plan.jobs.values()}
    assert "score_trials" in rules
    assert "enrol_cohort" not in rules
