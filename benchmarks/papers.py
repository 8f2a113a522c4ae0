"""Measure the papers' methods on one corpus, and print the rows of docs/papers.md.

    python benchmarks/papers.py kernel_svm CORPUS DIRECTORY
    python benchmarks/papers.py dne CORPUS DIRECTORY
    python benchmarks/papers.py methods CORPUS DIRECTORY [--rank N] [--network FILE] [--vad NAME]

CORPUS holds utterances.csv and trials.txt. The first two commands make the tables of a recipe.
`methods` runs papers.yaml, and chooses each method's settings on development trials: every other
evaluation speaker of each gender is set aside, and trials across the two halves are dropped.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import pandas as pd

from ivecta.config.loading import merge_configs, read_yaml
from ivecta.planning.study import Study
from ivecta.utils.paths import RECIPE_PATHS
from measure import time_command, write_config

# The form of minDCF that each recipe's paper prints.
DCF_COLUMNS = {"kernel_svm": "min_dcf_sre08", "dne": "unnormalised_min_dcf_sre08"}


def print_recipe_rows(recipe: str, corpus: Path, directory: Path) -> None:
    """Print the EER in percent and the minDCF of each of a recipe's systems, in each condition."""
    overrides = {
        "data": {"utterances": corpus / "utterances.csv", "trials": corpus / "trials.txt"},
    }
    config = read_yaml(RECIPE_PATHS[recipe])
    config.pop("results_directory", None)
    write_config(directory, **merge_configs(config, overrides))
    time_command("run", "-d", directory, "results/metrics.tsv")
    for row in pd.read_csv(directory / "results/metrics.tsv", sep="\t").itertuples():
        min_dcf = getattr(row, DCF_COLUMNS[recipe])
        print(f"| `{row.system}` | {row.condition} | {row.eer:.2f} / {min_dcf:#.3g} |")


def write_development_split(corpus: Path, directory: Path) -> None:
    """Write utterances.csv with a set `dev`, and the trial lists dev.txt and eval.txt."""
    directory.mkdir(parents=True, exist_ok=True)
    table = pd.read_csv(corpus / "utterances.csv", dtype=str).set_index("utterance")
    table["path"] = [os.path.abspath(corpus / path) for path in table["path"]]
    speakers = table[table["set"] == "eval"].sort_values(["gender", "speaker"])["speaker"].unique()
    table.loc[table["speaker"].isin(speakers[::2]), "set"] = "dev"
    table.to_csv(directory / "utterances.csv")
    trials = pd.read_csv(corpus / "trials.txt", sep=" ", header=None, dtype=str)
    for subset in ("dev", "eval"):
        in_subset = trials[[0, 1]].isin(set(table.index[table["set"] == subset])).all(axis=1)
        trials[in_subset].to_csv(directory / f"{subset}.txt", sep=" ", header=False, index=False)


def print_method_rows(corpus: Path, directory: Path, embeddings: dict[str, Any]) -> None:
    """Print each method's EER in percent over the seeds. `embeddings` adds to papers.yaml's."""
    write_development_split(corpus, directory)
    overrides = {
        "data": {"utterances": "utterances.csv", "trials": "eval.txt", "dev_trials": "dev.txt"},
        "embeddings": embeddings,
    }
    config = merge_configs(read_yaml(Path(__file__).with_suffix(".yaml")), overrides)
    write_config(directory, **config)
    time_command("run", "-d", directory, "results/dev_metrics.tsv", "results/sweep.tsv")
    dev_metrics, sweep_metrics = (
        pd.read_csv(directory / "results" / name, sep="\t")
        .query("condition == 'all'")
        .set_index("system")
        for name in ("dev_metrics.tsv", "sweep.tsv")
    )
    for embedding in config["embeddings"]:
        for method, systems in Study.from_raw_config(config, "papers.yaml").grid.tables.items():
            names = [name for name in systems if name.startswith(embedding)]
            best_system = dev_metrics.loc[names, "eer"].idxmin()
            eers = sweep_metrics.loc[best_system, "eer"]
            print(f"| {method} | {eers.mean():.2f} ± {eers.std():.2f} | `{best_system}` |")


def main() -> None:
    """Run the measurement that the command line names."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measurement", choices=[*DCF_COLUMNS, "methods"])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rank", type=int, help="of the i-vectors; `methods` needs at least 50")
    parser.add_argument("--network", help="an .onnx file or a preset, for `methods`")
    parser.add_argument("--vad", default="speech", help="the network's speech detector")
    arguments = parser.parse_args()
    corpus = arguments.corpus.absolute()
    if arguments.measurement in DCF_COLUMNS:
        print_recipe_rows(arguments.measurement, corpus, arguments.directory)
        return
    embeddings: dict[str, Any] = {"ivector": {"extractor": {"rank": arguments.rank or "auto"}}}
    if source := arguments.network:
        source = os.path.abspath(source) if os.path.exists(source) else source
        embeddings["network"] = {"network": source, "vad": arguments.vad}
    print_method_rows(corpus, arguments.directory, embeddings)


if __name__ == "__main__":
    main()
