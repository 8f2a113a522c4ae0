"""Projects for the tests, run through Snakemake or, for speed, job by job in this process."""

import json
import os
import resource
import subprocess
import sys
from collections import Counter
from contextlib import chdir
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import yaml
from snakemake.cli import args_to_api, parse_args
from snakemake.executors.local import run_wrapper

from ivecta.config.loading import merge_configs
from ivecta.corpus import caches
from ivecta.errors import InputError
from ivecta.jobs.runner import call_job_function, get_record_type
from ivecta.runtime.project import open_study

CHECKOUT = Path(__file__).parents[1]
SHARED = CHECKOUT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared/data is absent")
SMALL = {
    "features": {"n_mfcc": 12, "deltas": 1},
    "ubm": {"components": 8, "iterations": 2},
    "extractor": {"rank": 16, "iterations": 3},
}
PLDA = {"transform": "length_norm", "scorer": "plda"}


def run_ivecta(*arguments, check=True, **options):
    process = subprocess.run(
        [sys.executable, "-m", "ivecta", *map(str, arguments)],
        capture_output=True,
        text=True,
        **options,
    )
    assert "Traceback" not in process.stderr, process.stderr
    assert not check or process.returncode == 0, process.stderr
    return process


def limit_file_size(byte_count):
    """Return the options of `run_ivecta` that simulate a full disk."""
    # Coverage could not write its data under the limit.
    environment = {name: value for name, value in os.environ.items() if "COVERAGE" not in name}
    set_limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (byte_count, byte_count))
    return {"env": environment, "preexec_fn": set_limit}


def make_speaker_vectors(speakers, each, dim, seed=0, spread=1.0):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(speakers), each)
    noise = rng.normal(size=(len(labels), dim)) * rng.uniform(0.3, 1.5, dim)
    return spread * rng.normal(size=(speakers, dim))[labels] + noise + 0.5, labels


def get_rule_name(job_params):
    return get_record_type(job_params).get_rule_name()


class Experiment:
    def __init__(self, directory, corpus=None, **config):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        data = {}
        if corpus:
            data = {"utterances": f"{corpus}/utterances.csv", "trials": f"{corpus}/trials.txt"}
        self.config = {
            "embeddings": {"ivector": SMALL},
            "tables": {"main": [PLDA]},
            "simulate_conditions": False,
        } | config
        self.config["data"] = data | config.get("data", {})
        self.edit()

    def edit(self, **changes):
        self.config = merge_configs(self.config, changes)
        text = yaml.safe_dump(json.loads(json.dumps(self.config, default=str)), sort_keys=False)
        (self.directory / "config.yaml").write_text(text)
        return self

    def plan(self):
        with chdir(self.directory):
            plan = open_study([Path("config.yaml")]).plan()
            caches.save_caches()
            return plan

    def get_error_message(self):
        with pytest.raises(InputError) as error_info:
            self.plan()
        return str(error_info.value)

    def run_snakemake(self, *arguments, **options):
        options.setdefault("timeout", 400)
        return run_ivecta("run", "-d", self.directory, "--cores", 2, *arguments, **options)

    def compute(self, *targets, options=()):
        """Make these results, by default the tables and scores, with all jobs in this process."""
        targets = targets or ("metrics.tsv", "scores/recommended.txt")
        errors = []
        self.job_counts = Counter()

        def run_in_process(rule, inputs, outputs, params, *rest):
            if "job" not in params.keys():  # noqa: SIM118
                run_wrapper(rule, inputs, outputs, params, *rest)
                return
            job = json.loads(params.job)
            self.job_counts[get_rule_name(job)] += 1
            try:
                call_job_function(job, job["inputs"], job["output"])
            except BaseException as error:
                errors.append(error)
                raise RuntimeError from None

        arguments = [f"results/{target}" for target in targets if target != "all"]
        arguments += ["-s", CHECKOUT / "Snakefile", "--cores", 1, *options]
        with (
            chdir(self.directory),
            patch("snakemake.executors.local.run_wrapper", run_in_process),
            patch("ivecta.runtime.main_process.start_job_server"),
        ):
            parser, parsed = parse_args(list(map(str, arguments)))
            succeeded = args_to_api(parsed, parser)
        if errors:
            raise errors[0]
        assert succeeded
        return self

    def read_scores(self, system="recommended"):
        path = self.directory / "results" / "scores" / f"{system}.txt"
        table = pd.read_csv(
            path, sep=" ", names=["enrol", "test", "score"], dtype=str, na_filter=False
        )
        return table.set_index(["enrol", "test"])["score"].astype(float)

    def read_metrics(self, condition="all"):
        table = pd.read_csv(self.directory / "results" / "metrics.tsv", sep="\t")
        return table[table["condition"] == condition].set_index("system")


def read_table(corpus):
    """Return the corpus's table, with absolute paths."""
    table = pd.read_csv(corpus / "utterances.csv", dtype=str, na_filter=False)
    return table.assign(path=[str(corpus / path) for path in table["path"]])


def read_trials(corpus):
    return pd.read_csv(corpus / "trials.txt", sep=" ", names=["enrol", "test", "label"], dtype=str)


def write_corpus(directory, table, trials):
    directory.mkdir(parents=True, exist_ok=True)
    table.to_csv(directory / "utterances.csv", index=False)
    trials.to_csv(directory / "trials.txt", sep=" ", header=False, index=False)
    return directory


def assert_same_scores(expected, actual, tolerance=1e-3):
    assert len(expected) == len(actual) > 0
    np.testing.assert_allclose(
        actual.loc[expected.index], expected, atol=tolerance * expected.std(), rtol=0
    )


def get_clip_path(corpus, name):
    return corpus / "audio" / f"{name}.wav"


def write_small_network(path, family="wespeaker", stated=True, seed=0):
    """Write a random layer over the bands, averaged over time, with the inputs of `family`."""
    from onnx import TensorProto, helper, numpy_helper, save

    def make_tensor(name, *shape, kind=TensorProto.FLOAT):
        return helper.make_tensor_value_info(name, kind, shape)

    name = {"wespeaker": "feats", "nemo": "audio_signal"}.get(family, "x")
    if family == "nemo":
        lengths = make_tensor("length", "B", kind=TensorProto.INT64)
        inputs = [make_tensor(name, "B", 80, "T"), lengths]
        permutation = [0, 2, 1]
    else:
        inputs = [make_tensor(name, "B", "T", 80)]
        permutation = [0, 1, 2]
    nodes = [
        helper.make_node("Transpose", [name], ["frames"], perm=permutation),
        helper.make_node("MatMul", ["frames", "weights"], ["linear"]),
        helper.make_node("Softplus", ["linear"], ["hidden"]),
        helper.make_node("ReduceMean", ["hidden"], ["embs"], axes=[1], keepdims=0),
    ]
    weights = numpy_helper.from_array(draw_network_weights(seed), "weights")
    graph = helper.make_graph(nodes, "tiny", inputs, [make_tensor("embs", "B", 24)], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    if stated:
        helper.set_model_props(model, {"framework": family})
    save(model, path)
    return path


def draw_network_weights(seed=0):
    return np.random.default_rng(seed).normal(0, 0.3, (80, 24)).astype(np.float32)
