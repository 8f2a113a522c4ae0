"""The present paths of the audio, which the files in work/ omit from their keys."""

from ivecta.planning.evaluation import EvaluationPlanner
from ivecta.planning.plan import Manifest
from ivecta.utils.paths import make_project_relative


def build_path_manifest(evaluation: EvaluationPlanner) -> Manifest | None:
    """Return the id and path of each utterance whose audio may be skipped, or None if none may."""
    if evaluation.config.data.on_bad_audio != "skip":
        return None
    table = evaluation.dataset.table
    # The row of a missing vector names the vectors' file.
    lacks_vector = table["utterance"].isin({row[0] for row in evaluation.dataset.skipped_vectors})
    rows = table[table["USED"] & ~lacks_vector & (table["path"] != "")]
    content = {
        "utterance": rows["utterance"].to_numpy(),
        "path": make_project_relative(rows["path"]),
    }
    return Manifest.from_content("paths", content)
