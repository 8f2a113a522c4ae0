"""The systems whose scores come from the user's files."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ivecta import __version__, storage
from ivecta.config.evaluation_sections import ExternalScores
from ivecta.config.grid import Grid
from ivecta.config.schema import Config
from ivecta.corpus import caches
from ivecta.corpus.resolved_trials import Trials
from ivecta.corpus.score_matching import match_score_files
from ivecta.corpus.trial_labels import ListSpan
from ivecta.errors import ErrorCollector, InputError
from ivecta.planning.keys import make_key
from ivecta.planning.plan import Manifest

CACHE_NAME = "external_scores"
MAX_CACHED_SYSTEMS = 1000


@dataclass(frozen=True)
class ExternalSystem:
    """The scores of an external system.

    Attributes
    ----------
    manifest
        Holds `scores`, shape (n_trials,), in the order of the lists. Its key is their hash, so an
        edited score reruns what depends on it, and a reformatted file reruns nothing.
    warnings
        On its files.
    """

    manifest: Manifest
    warnings: list[str]


def load_external_system(source: ExternalScores, trials: Trials, location: str) -> ExternalSystem:
    """Read a system's files. `location` names its section of the config in messages.

    Every plan needs the hash of the scores, and parsing them takes most of its time. The hash is
    therefore cached by the content of the files and of the trials.
    """
    paths = _assign_files(source, trials, location)
    identity = _identify_inputs(paths, trials)
    cache = caches.load_cache(CACHE_NAME)
    if identity in cache:
        key = cache[identity]["key"]
        manifest = Manifest(key, partial(_read_unchanged_scores, paths, trials, key, location))
        return ExternalSystem(manifest, cache[identity]["warnings"])
    system = _read_system(paths, trials)
    cache = dict(list(cache.items())[-MAX_CACHED_SYSTEMS:])
    cache[identity] = {"key": system.manifest.key, "warnings": system.warnings}
    caches.update_cache(CACHE_NAME, cache)
    return system


def check_score_paths(config: Config, location: str, errors: ErrorCollector) -> None:
    """Report the external score files that a run of this config could overwrite."""
    directories = [Path(config.results_directory, name).resolve() for name in ("scores", "ratios")]
    for path in config.list_score_files():
        if any(map(path.resolve().is_relative_to, directories)):
            errors.add(
                f"{location}: external_scores names {path}, where this run writes its own scores. "
                "Copy the file elsewhere, or give this config another results_directory."
            )


def list_external_warnings(config: Config, grid: Grid) -> list[str]:
    """Return sentences on what the config's external systems cannot do."""
    warnings = [
        f"external_scores.{name} is in no table. Add the row {{external: {name}}}."
        for name in config.external_scores
        if name not in grid.external
    ]
    uncalibrated = [name for name in grid.external if not config.external_scores[name].dev_scores]
    if uncalibrated and config.data.dev_trials:
        consequence = ", and best_on_dev does not consider them" if grid.selects_on_dev else ""
        warnings.append(
            f"Without dev_scores, the scores of {', '.join(uncalibrated)} are not calibrated: "
            f"they get no ratios, Cllr or actual DCF{consequence}."
        )
    if grid.recommended_external and len(grid.recommended_names) > 1 and not config.data.dev_trials:
        warnings.append(
            "Without data.dev_trials, the fusion adds external scores on their own scale, with the "
            "config's weights. The subsystem whose scores vary most will dominate it."
        )
    return warnings


def explain_missing_export(external_names: list[str], selects_on_dev: bool) -> str:
    """Return why a recommended system with these external subsystems or candidates has no file."""
    relation = "is chosen from systems that include" if selects_on_dev else "includes"
    return (
        f"No system.h5 is written: the recommended system {relation} the external scores "
        f"{', '.join(external_names)}, which ivecta cannot compute for new recordings. To export "
        "a system, name only ivecta's own rows under `recommended`."
    )


def _read_system(paths: dict[ListSpan, Path], trials: Trials) -> ExternalSystem:
    scores, warnings = match_score_files(paths, trials)
    return ExternalSystem(Manifest.from_content("external", {"scores": scores}), warnings)


def _read_unchanged_scores(
    paths: dict[ListSpan, Path], trials: Trials, expected_key: str, location: str
) -> object:
    manifest = _read_system(paths, trials).manifest
    if manifest.key != expected_key:
        raise InputError(f"{location}: a score file changed while it was read. Run again.")
    return manifest.build_content()


def _identify_inputs(paths: dict[ListSpan, Path], trials: Trials) -> str:
    """Return a hash of all that determines a system's scores, warnings and errors."""
    files = {
        str(path): storage.compute_sha256(path) if path.is_file() else None
        for path in dict.fromkeys(paths.values())
    }
    ids = [
        (side.codes, side.categories.to_numpy(object))
        for trial_list in trials.lists.values()
        for side in (trial_list.enrol, trial_list.test)
    ]
    trial_digest = storage.compute_digest([ids, trials.kinds, trials.model], 16)
    return make_key("inputs", "results", __version__, list(paths.items()), files, trial_digest)


def _assign_files(source: ExternalScores, trials: Trials, location: str) -> dict[ListSpan, Path]:
    """Return the score file of each list, less a development list that has none."""
    spans = [span for span in trials.lists if not span.development]
    list_names = [span.name for span in spans]
    if set(source.scores) not in ({""}, set(list_names)):
        expected = f", or one for each of {', '.join(list_names)}" if any(list_names) else ""
        raise InputError(
            f"{location}.scores has files for the lists {', '.join(source.scores) or 'of no name'}"
            f", which are not those of data.trials. Give one file{expected}."
        )
    paths = {span: source.scores.get(span.name) or source.scores[""] for span in spans}
    if trials.development and source.dev_scores:
        paths[trials.development] = source.dev_scores
    return paths
