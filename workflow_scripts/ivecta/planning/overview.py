"""What `ivecta check` and the report say about the data, the model sizes and the input files."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from ivecta import storage
from ivecta.config.schema import Config
from ivecta.corpus.protocol import format_trials, format_utterance_table
from ivecta.corpus.reading import DRAWN_TRIALS_PATH, list_input_files
from ivecta.corpus.resolved_trials import Trials
from ivecta.corpus.trial_labels import NONTARGET, SPOOF, TARGET
from ivecta.planning.dataset import Dataset
from ivecta.planning.plan import Plan
from ivecta.planning.records.base import relocate_result
from ivecta.planning.systems import SystemPlanner
from ivecta.reporting.records import DataOverview, Provenance
from ivecta.utils.paths import redact_path

DEMO_TABLE = "corpora/demo/utterances.csv"
DRAWN_TABLE_PATH = DRAWN_TRIALS_PATH.with_name("utterances.csv")


def describe_data(systems: SystemPlanner, warnings: list[str]) -> DataOverview:
    """Return the tables of sets, trial lists and model sizes, with notes and more `warnings`."""
    dataset = systems.dataset
    is_synthetic = dataset.table["file"].iat[0].endswith(DEMO_TABLE)
    return DataOverview(
        sets=_tabulate_sets(dataset),
        trials=_tabulate_trial_lists(dataset.layout.trials),
        sizes=_tabulate_model_sizes(systems),
        notes=[
            *_describe_upsampling(systems),
            *_describe_skips(dataset),
            *_describe_trials(dataset, systems.config.results_directory),
        ],
        warnings=[*dataset.warnings, *warnings],
        is_synthetic=is_synthetic,
    )


def format_drawn_lists(dataset: Dataset, config: Config) -> dict[str, str]:
    """Return the text of the drawn trials and table by path, omitting a table that is an input."""
    (trial_list,) = dataset.layout.trials.lists.values()
    texts = {str(DRAWN_TRIALS_PATH): format_trials(trial_list)}
    table_path = Path(relocate_result(DRAWN_TABLE_PATH, config.results_directory))
    if table_path.resolve() not in {path.resolve() for path in list_input_files(config.data)}:
        texts[str(DRAWN_TABLE_PATH)] = format_utterance_table(dataset.table)
    return texts


def build_provenance(raw_config: Mapping[str, Any], config: Config, plan: Plan) -> Provenance:
    """Return the config's text and the inputs' hashes, with paths redacted for sharing."""
    hashes = [
        [f"{redact_path(path)} (SHA-256)", storage.compute_sha256(path)]
        for path in (*list_input_files(config.data), *config.list_score_files())
    ]
    source_keys = sorted(key for key, item in plan.manifests.items() if item.is_relocatable)
    hashes.append(["Audio and vectors (content digests)", storage.compute_digest(source_keys, 8)])
    text = yaml.safe_dump(
        _redact_paths(raw_config), sort_keys=False, allow_unicode=True, default_flow_style=None
    )
    return Provenance(text, hashes)


def _tabulate_sets(dataset: Dataset) -> list[list[str]]:
    table = dataset.table
    rows = [["set", "speakers", "utterances", "hours", "use"]]
    for name in sorted(table["set"].unique()):
        mask = (table["set"] == name).to_numpy()
        uses = [role for role, role_mask in dataset.roles.items() if (role_mask & mask).any()]
        if trial_count := int(mask[dataset.layout.trials.test].sum()):
            uses.append(f"{trial_count:,} trials")
        if not uses:
            uses.append("enrolment" if table["USED"][mask].any() else "not used")
        speaker_count = len(set(table["speaker"][mask]) - {""})
        hours = table["SECONDS"][mask].sum() / 3600 if "SECONDS" in table else 0
        rows.append(
            [
                name,
                f"{speaker_count:,}" if speaker_count else "unnamed",
                f"{mask.sum():,}",
                f"{hours:,.2f}" if hours else "-",
                ", ".join(uses),
            ]
        )
    return rows


def _tabulate_trial_lists(trials: Trials) -> list[list[str]]:
    rows = [["trials", "models", "tests", "targets", "non-targets"]]
    for span, trial_list in trials.lists.items():
        row = [
            "development" if span.development else span.name or "evaluation",
            f"{len(trial_list.enrol.categories):,}",
            f"{len(trial_list.test.categories):,}",
        ]
        if trial_list.targets is None:
            row += ["unlabelled", f"({len(trial_list):,} trials)"]
        else:
            kinds = trials.kinds[span.rows]
            row += [f"{(kinds == kind).sum():,}" for kind in (TARGET, NONTARGET)]
        rows.append(row)
    return rows


def _tabulate_model_sizes(systems: SystemPlanner) -> list[list[str]]:
    if not systems.embeddings:
        return []
    groups = systems.dataset.layout.groups
    rows = [["model", "sizes"]]
    for name, embeddings in systems.embeddings.items():
        for group, embedding in zip(groups, embeddings):
            sizes = [
                f"{key.replace('_', ' ')} {_format_size(value)}"
                for key, value in embedding.summary.items()
            ]
            rows.append([f"{name} {group}".strip(), ", ".join(sizes)])
    dims_by_chain = {}
    for system, backends in systems.backends.items():
        for group, backend in zip(groups, backends):
            if len(set(backend.dims)) > 1:
                name = f"{system.embedding}.{system.transform} {group}".strip()
                dims_by_chain[name] = " → ".join(map(str, backend.dims))
    return rows + [[name, f"dimensions {dims}"] for name, dims in dims_by_chain.items()]


def _format_size(value: Any) -> str:
    if isinstance(value, tuple):
        return "/".join(f"{item:g}" for item in value) or "none"
    return str(value)


def _describe_upsampling(systems: SystemPlanner) -> Iterator[str]:
    table = systems.dataset.table
    rates = {
        embedding.summary.get("sample rate")
        for embeddings in systems.embeddings.values()
        for embedding in embeddings
    }
    for rate in sorted(rate for rate in rates if isinstance(rate, int)):
        if count := int((table["USED"] & (table["RATE"] > 0) & (table["RATE"] < rate)).sum()):
            yield (
                f"Utterances upsampled to {rate} Hz, which lack the highest frequencies: {count:,}."
            )


def _describe_skips(dataset: Dataset) -> Iterator[str]:
    if "FAULT" in dataset.table and (count := int((dataset.table["FAULT"] != "").sum())):
        yield f"Utterances with missing or damaged audio, which will be skipped: {count:,}."
    if count := len({row[0] for row in dataset.skipped_vectors}):
        yield f"Utterances with missing or invalid vectors, which will be skipped: {count:,}."


def _describe_trials(dataset: Dataset, results_directory: str) -> Iterator[str]:
    table = dataset.table
    trials = dataset.layout.trials
    is_unnamed = table["speaker"].to_numpy()[trials.model_rows] == ""
    if dataset.roles and is_unnamed.any():
        subject = "The models'" if is_unnamed.all() else f"{is_unnamed.sum():,} models'"
        yield f"{subject} speakers are unnamed, so no check can tell if they also train."
    if count := int((trials.kinds == SPOOF).sum()):
        yield f"Spoof trials, which are counted apart: {count:,}."
    if dataset.has_drawn_trials:
        directory = f"{results_directory}/corpus/"
        yield f"The trials were drawn from the seed. {directory} holds them for reuse."
        lacks_gender = (table["set"] == "eval") & (table["gender"] == "")
        if count := table["speaker"][lacks_gender].nunique():
            yield f"Speakers of unknown gender, whose trials may cross genders: {count:,}."
    if trials.enrolment.counts.max() > 1:
        yield (
            "Some models have several utterances. Cosine scoring averages their unit-length "
            "vectors, PLDA conditions on all of them exactly, and an SVM takes each as an example."
        )


def _redact_paths(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _redact_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_redact_paths(item) for item in value]
    if isinstance(value, str) and value.startswith(("/", "..")):
        return redact_path(value)
    return value
