"""Arguments that name a corpus, such as a table, in place of audio files."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ivecta.errors import BadAudioError, ErrorCollector

if TYPE_CHECKING:
    import pandas as pd

    from ivecta.inference.recordings import ListOptions

TEXT_PREFIX_BYTES = 4096
# Only a directory with such a file can be Kaldi's or lhotse's, whose readers are slow to import.
CORPUS_FILE_PATTERNS = ("wav.scp", "utt2spk", "*.[jJ][sS][oO][nN]*")


def is_corpus_argument(argument: str) -> bool:
    """Return whether `argument` is an utterance table, a Kaldi directory or lhotse's manifests."""
    from ivecta.corpus.audio.source import Source
    from ivecta.corpus.tables.matching import AUDIO_SUFFIXES

    path = Path(argument)
    if os.path.isdir(path):
        if not any(any(path.glob(pattern)) for pattern in CORPUS_FILE_PATTERNS):
            return False
        from ivecta.corpus.layouts.kaldi import is_kaldi_directory
        from ivecta.corpus.layouts.lhotse_files import is_lhotse_source

        return is_kaldi_directory(path) or is_lhotse_source(path)
    if path.suffix.casefold() in AUDIO_SUFFIXES or not os.path.isfile(path):
        return False
    if path.suffix.casefold() in (".csv", ".tsv", ".json", ".jsonl", ".gz"):
        return True
    try:
        Source(argument).read_header()
    except BadAudioError:
        with path.open("rb") as file:
            prefix = file.read(TEXT_PREFIX_BYTES)
        return b"\n" in prefix and b"\0" not in prefix and not prefix.startswith(b"NIST_1A")
    return False


def read_corpus_arguments(
    arguments: list[str], options: ListOptions
) -> tuple[pd.DataFrame, list[str]]:
    """Return the checked utterance table of `arguments`, as `--audio` reads it, and warnings."""
    from ivecta.corpus.sources import drop_duplicate_ids, read_sources
    from ivecta.corpus.turns.utterances import restrict_to_turns
    from ivecta.corpus.utterances import join_tables
    from ivecta.inference.trial_lists import build_data_config, check_used_audio

    data = build_data_config(arguments[0], options, turns=options.get("turns") or [])
    data.utterances = {"": list(map(Path, arguments))}
    errors = ErrorCollector()
    tables = read_sources(data, errors, errors, allow_unlabelled_directory=True)
    errors.raise_if_any()
    table = drop_duplicate_ids(join_tables(tables), errors)
    table["USED"] = True
    warnings = restrict_to_turns(table, data.turns, errors)
    check_used_audio(table, data, errors)
    return table, warnings
