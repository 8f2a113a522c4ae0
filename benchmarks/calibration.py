"""Compare a system's calibrations with plain logistic regression on the same scores.

    python benchmarks/calibration.py SYSTEM CORPUS RECORDINGS_PER_SPEAKER OUTPUT_DIRECTORY

The trials are all pairs of one gender among some recordings of up to 50 evaluation speakers.
Every figure is cross-validated by speaker. The calibrated systems are written to OUTPUT_DIRECTORY,
for benchmarks/conditions.py.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from conditions import build_trials
from ivecta import System
from ivecta.inference.trial_lists import read_trial_list
from ivecta.metrics import ROC, cllr
from ivecta.metrics.calibration import cross_validated

MAX_SPEAKERS = 50
CALIBRATIONS = {
    "listed": {},
    "listed_without_margin": {"population_margin": False},
    "degraded_copies": {"degraded_copies": True},
}


def select_recordings(corpus, count):
    """Return up to `count` evaluation rows of each speaker, spread over the sessions."""
    table = pd.read_csv(corpus / "utterances.csv", dtype=str, na_filter=False)
    table = table[table["set"] == "eval"].sample(frac=1, random_state=1)
    if "gender" not in table:
        table["gender"] = ""
    if "session" not in table or (table["session"] == "").all():
        table["session"] = table["utterance"]
    table["path"] = [str((corpus / path).resolve()) for path in table["path"]]
    table = table[table["speaker"].isin(table["speaker"].unique()[:MAX_SPEAKERS])]
    order = table.groupby(["speaker", "session"]).cumcount().argsort(kind="stable")
    return table.iloc[order].groupby("speaker").head(count)


def print_row(name, cost, eer, accepted_fraction, answered_fraction):
    """Print one row of a Markdown table."""
    print(
        f"| {name} | {cost:.3f} | {eer:.1%} | {accepted_fraction:.0%} | {answered_fraction:.1%} |"
    )


def main(system, corpus, count, output_directory):
    """Print a row for plain regression, and one for each of CALIBRATIONS."""
    table = select_recordings(corpus, count)
    enrol_rows, test_rows, targets = build_trials(table)
    output_directory.mkdir(parents=True, exist_ok=True)
    table_path = output_directory / "utterances.csv"
    trials_path = output_directory / "trials.txt"
    table.to_csv(table_path, index=False)
    ids = table["utterance"].to_numpy()
    labels = np.where(targets, "target", "nontarget")
    np.savetxt(trials_path, np.column_stack([ids[enrol_rows], ids[test_rows], labels]), "%s")

    print("| Calibration | Cllr | EER | Targets accepted | Answered |")
    threshold = system.model.threshold
    scores = system.score(trials_path, table_path, output_directory / "scores.txt")
    # The list's own speaker indices give the same folds as `calibrate` uses.
    speakers = read_trial_list(trials_path, table_path, {}, True).build_labels().speakers
    llrs = cross_validated(scores, targets, speakers)
    accepted_fraction = np.mean(llrs[targets] >= threshold)
    print_row("plain", cllr(llrs, targets), ROC.of(llrs, targets).eer(), accepted_fraction, 1)
    for name, options in CALIBRATIONS.items():
        output_path = output_directory / f"{name}.h5"
        model = system.calibrate(trials_path, table_path, output_path, **options).model
        metrics = model.calibration_summary.original_trials
        accepted_fraction, _ = metrics.compute_acceptance_rates(threshold)
        print_row(name, metrics.cllr, metrics.eer, accepted_fraction, metrics.answered_fraction)


if __name__ == "__main__":
    main(System.load(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
