"""Content keys: the values of the rules' wildcards.

A key is a label and a hash of all that its files depend on, such as ubm256-3f9a1c07be52.
"""

import json
import re
from dataclasses import is_dataclass
from hashlib import blake2b
from typing import Any

import numpy as np

from ivecta import storage
from ivecta.utils.paths import KEY_BYTES

# Raise a stage's revision whenever its numbers or its file's layout change, so that users' old
# outputs are not reused. tests/integration/test_golden.py fails until you do.
REVISIONS = {
    "prepare_audio": 4,
    "extract_features": 5,
    "train_ubm": 3,
    "collect_statistics": 3,
    "train_extractor": 5,
    "extract_ivectors": 3,
    "import_vectors": 3,
    "embed_audio": 4,
    "diarise_tests": 4,
    "fit_transform": 3,
    "fit_scorer": 2,
    "enrol_cohort": 3,
    "enrol_models": 2,
    "score_trials": 2,
    "score_cohort": 3,
    "select_trials": 2,
    "measure_systems": 4,
    "calibrate_system": 7,
    "analyse_errors": 3,
    "results": 4,
}
MAX_LABEL_LENGTH = 60


def make_key(label: str, stage: str, *dependencies: object) -> str:
    """Return the key of a stage's output.

    Parameters
    ----------
    label
        The readable part of the key.
    stage
        A name in `REVISIONS`.
    *dependencies
        All that determines the output: job records, other keys and JSON's values.
    """
    identity = to_json([stage, REVISIONS[stage], dependencies])
    return format_key(label, blake2b(identity.encode(), digest_size=KEY_BYTES).hexdigest())


def format_key(label: str, digest: str) -> str:
    """Return `label`, reduced to characters that are safe in a path, joined to `digest`."""
    safe_label = re.sub(r"[^A-Za-z0-9_.+]", "_", label)[:MAX_LABEL_LENGTH].lstrip(".+")
    return f"{safe_label or '_'}-{digest}"


def to_json(value: object) -> str:
    """Return JSON of a tree that may hold dataclasses, paths and NumPy scalars."""
    return json.dumps(value, default=_encode_value)


def _encode_value(value: Any) -> Any:
    if is_dataclass(value):
        return storage.get_stored_fields(value)
    return value.item() if isinstance(value, np.generic) else str(value)
