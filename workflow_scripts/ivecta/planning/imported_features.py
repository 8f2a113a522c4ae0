"""Checks of Kaldi's features against the utterance table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ivecta.arrays import Array
from ivecta.corpus.kaldi_features import NO_VAD_ENTRY, FeatureIndex, load_feature_index
from ivecta.corpus.tables.matching import ABSENT, match_names
from ivecta.corpus.utterances import report_rows
from ivecta.errors import ErrorCollector, InputError
from ivecta.frontend.frame_selection import MIN_SPEECH_FRAMES
from ivecta.frontend.imported_features import KaldiFeatures


@dataclass(frozen=True)
class ImportedFeatures:
    """What planning knows of one embedding's features. Each array has an entry for each table row.

    Attributes
    ----------
    index
        The matrix of each row. That of a row with an error message is arbitrary.
    error_messages
        Why a row's features are unusable, or empty.
    seconds, speech_seconds
        The duration of all frames and of the speech frames, or 0 for an unusable row.
    dim
        The number of features in an imported frame.
    """

    index: FeatureIndex
    error_messages: Array
    seconds: Array
    speech_seconds: Array
    dim: int


def match_imported_features(
    settings: KaldiFeatures,
    table: pd.DataFrame,
    is_required: Array,
    skip_bad: bool,
    errors: ErrorCollector,
) -> ImportedFeatures:
    """Match the utterances of `table` to the matrices that `settings` name.

    A row in the mask `is_required` whose features are missing or hold no speech is reported to
    `errors`, unless `skip_bad` is set and some other required row is usable.
    """
    location = ", ".join(map(str, settings.locations))
    index = FeatureIndex.join(
        [load_feature_index(path, settings.vad) for path in settings.locations]
    )
    if len(duplicates := index.ids[pd.Index(index.ids).duplicated()]):
        raise InputError(
            f"{location}: {len(duplicates):,} ids are duplicates, such as {duplicates[0]}. Keep "
            "one of each."
        )
    matches = match_names(table["utterance"].to_numpy(), index.ids)
    index = index[matches]
    error_messages = np.select(
        [
            matches == ABSENT,
            index.speech_counts == NO_VAD_ENTRY,
            index.speech_counts < MIN_SPEECH_FRAMES,
        ],
        [
            "it has no features",
            "it has no line in vad.scp",
            f"no speech: it has fewer than {MIN_SPEECH_FRAMES} speech frames",
        ],
        "",
    ).astype(object)
    is_usable = table["USED"].to_numpy() & (error_messages == "")
    if not skip_bad or not (is_required & is_usable).any():
        fix = "correct `feats`" if skip_bad else "set data.on_bad_audio: skip"
        report_rows(
            errors,
            table.assign(REASON=error_messages),
            is_required & ~is_usable,
            lambda row: f"{row.utterance} ({location}): {row.REASON}. Remove it, or {fix}.",
        )
    if not is_usable.any():
        raise InputError(f"{location}: no utterance has usable features. Correct `feats`.")
    dims, first_indices = np.unique(index.dims[is_usable], return_index=True)
    if len(dims) > 1:
        names = index.ids[is_usable][first_indices]
        raise InputError(
            f"{location}: {names[0]} has {dims[0]} features in a frame and {names[1]} has "
            f"{dims[1]}. Keep one front end's features in each embedding."
        )
    frame_seconds = is_usable * settings.hop_ms / 1000
    return ImportedFeatures(
        index=index,
        error_messages=error_messages,
        seconds=frame_seconds * index.frame_counts,
        speech_seconds=frame_seconds * index.speech_counts,
        dim=int(dims[0]),
    )
