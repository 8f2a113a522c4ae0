"""CPU seconds of external scores, custom costs, groups and the selection among sweep points.

python benchmarks/score_files.py [TRIAL_COUNT...]
"""

import json
import resource
import sys
import tempfile
from collections import Counter
from contextlib import chdir
from pathlib import Path

import numpy as np

from inputs import generate_trial_pairs, write_lines
from measure import print_row, time_command, write_config

TRIAL_COUNTS = (20_000, 3_500_000)
BANK = {"name": "bank", "miss": 1, "false_alarm": 20, "prior": 0.05}


def write_trials(name, trial_count, seed):
    """Write a list with spoofs and two more columns, and the shuffled scores of two systems."""
    model_count = 200 if trial_count > 100_000 else 40
    test_count = trial_count // model_count + 2 * model_count
    model, test, targets = generate_trial_pairs(model_count, test_count, trial_count)
    rng = np.random.default_rng(seed)
    labels = np.array(["nontarget", "target", "spoof"], object)[
        targets + 2 * (test % 97 == 0) * ~targets
    ]
    enrol_ids = np.array([f"{name}-{index:05}" for index in range(model_count)], object)[model]
    test_ids = np.array([f"{name}/{index:06}.wav" for index in range(test_count)], object)[test]
    languages = np.array(["en", "fr", "zh"], object)[test % 3]
    snrs = rng.uniform(0, 30, test_count).round(1)[test].tolist()
    columns = (enrol_ids, test_ids, labels, languages, snrs)
    write_lines(f"{name}.txt", *columns, header="enrol test label language snr\n")
    order = rng.permutation(trial_count)
    for system in "ab":
        scores = rng.normal(3 * targets).round(6)
        write_lines(
            f"{system}_{name}.txt", enrol_ids[order], test_ids[order], scores[order].tolist()
        )


def print_command_row(label, *arguments):
    """Run `ivecta`, and print the CPU seconds of all its processes and the largest one's memory."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    _, megabytes = time_command(*arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print_row(label, seconds, megabytes)


def print_rule_rows(known_logs):
    """Print the CPU seconds by rule of jobs whose logs are new, and add those to `known_logs`."""
    seconds_by_rule = Counter()
    for log in set(Path("work/logs").rglob("*.log")) - known_logs:
        seconds_by_rule[log.parts[2].removesuffix(".log")] += json.loads(log.read_text())[
            "cpu_seconds"
        ]
        known_logs.add(log)
    for rule, seconds in seconds_by_rule.most_common(3):
        print_row(f"… its `{rule}` jobs", seconds)


def benchmark_score_files(trial_count):
    """Time each feature on `trial_count` trials, and a tenth as many development trials."""
    write_trials("eval", trial_count, 0)
    write_trials("dev", trial_count // 10, 1)
    cost_option = ",".join(f"{key}={value}" for key, value in BANK.items())
    print_command_row(
        f"`ivecta evaluate --cost`, with a-DCF, {trial_count:,} trials",
        *("evaluate", "a_eval.txt", "eval.txt", "--cost", cost_option),
    )
    config = {
        "data": {"trials": "eval.txt", "dev_trials": "dev.txt"},
        "external_scores": {
            name: {"scores": f"{name}_eval.txt", "dev_scores": f"{name}_dev.txt"} for name in "ab"
        },
        "tables": {"main": [{"external": ["a", "b"]}, "recommended"]},
        "recommended": "best_on_dev",
        "costs": [BANK],
        "report_by": ["language", {"column": "snr", "bins": [10, 20]}],
    }
    write_config(".", **config)
    print_command_row("`ivecta check`, two external systems", "check")
    known_logs = set()
    for label, overrides in {
        "`ivecta run`, with their fusion and six groups": {},
        "… again, with nothing to do": {},
        "… selecting among two sweep points": {"sweep": {"calibration_prior": [0.5, 0.1]}},
    }.items():
        write_config(".", **config | overrides)
        print_command_row(label, "run", "--cores", 1)
        print_rule_rows(known_logs)


if __name__ == "__main__":
    print("| What | CPU seconds | Peak MB | | | |\n|---|--:|--:|---|--:|--:|")
    for count in map(int, sys.argv[1:] or TRIAL_COUNTS):
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            benchmark_score_files(count)
