"""The sample rate, duration and content digest of each utterance's audio, and checks of them."""

from string import ascii_lowercase

import numpy as np
import pandas as pd

from ivecta.arrays import Array
from ivecta.corpus import caches
from ivecta.corpus.audio.source import END_TOLERANCE_SECONDS, MAX_DURATION_HOURS, Source
from ivecta.corpus.audio.spans import parse_spans, sum_span_seconds
from ivecta.corpus.file_digests import digest_commands, digest_files, stat_files
from ivecta.corpus.settings import CONFIG_WORDING, FixWording
from ivecta.corpus.utterances import DIGEST_COLUMNS, report_rows
from ivecta.errors import MAX_MESSAGES_PER_KIND, BadAudioError, ErrorCollector

# Increment the version whenever an unchanged file would get a different header.
HEADER_CACHE = "headers-3"
# Columns of `_AudioFiles.headers`.
RATE, CHANNEL_COUNT, FRAME_COUNT, CHANNEL_COMPARISON = range(4)
# Values of the column CHANNEL_COMPARISON.
NOT_COMPARED, CHANNELS_DIFFER, CHANNELS_EQUAL = range(3)


def read_audio_metadata(
    table: pd.DataFrame,
    default_channel: str | None,
    skip_bad: bool,
    errors: ErrorCollector,
    *,
    wording: FixWording = CONFIG_WORDING,
    compute_digests: bool = False,
    cache_prefix: str = "",
) -> None:
    """Add the audio's metadata to `table`, and report invalid rows to `errors`.

    The new columns are RATE (Hz), SECONDS, FAULT (why the file is unreadable, or empty) and
    IDENTITY (equal for two names of one file, 0 for a missing file). `channel` is filled in.

    Parameters
    ----------
    table
        Utterances that all have a path.
    default_channel
        The channel of multichannel recordings whose row selects none.
    skip_bad
        Whether unreadable files are only marked, instead of reported.
    errors
        Receives the errors.
    wording
        How error messages name the settings.
    compute_digests
        Whether to add DIGEST_COLUMNS too. Headers are cached only by digest.
    cache_prefix
        Gives these files their own caches, so that they evict no entry of the corpus.
    """
    file_indices, paths = pd.factorize(table["path"].to_numpy())
    is_command = np.zeros(len(paths), bool)
    is_command[file_indices] = table["command"]
    files = _AudioFiles(paths, is_command, compute_digests, cache_prefix)
    files.read_headers()

    channel_counts = files.headers[file_indices, CHANNEL_COUNT]
    channels = table["channel"].to_numpy().copy()
    channels[(channels == "") & (channel_counts > 1)] = default_channel or ""
    channels[table["accepts_mono"].to_numpy() & (channel_counts == 1)] = "a"
    is_unselected = (channels == "") & (channel_counts > 1)
    files.compare_channels(np.unique(file_indices[is_unselected]))
    files.update_cache()

    headers = files.headers[file_indices]
    error_messages = files.error_messages[file_indices]
    is_readable = error_messages == ""
    file_seconds = headers[:, FRAME_COUNT] / np.maximum(headers[:, RATE], 1)
    seconds = np.minimum(table["end"].to_numpy(), file_seconds) - table["start"].to_numpy()
    spans = table["spans"].to_numpy()
    for row in np.flatnonzero(spans != ""):
        seconds[row] = sum_span_seconds(parse_spans(spans[row]), file_seconds[row])
    max_rates = table["resample"].to_numpy()
    table["channel"] = pd.Series(channels, table.index, dtype=object)
    table["FAULT"] = pd.Series(error_messages, table.index, dtype=object)
    table["IDENTITY"] = files.file_ids[file_indices]
    table["SECONDS"] = np.where(is_readable, seconds, 0).clip(min=0)
    rates = headers[:, RATE]
    table["RATE"] = np.where(max_rates > 0, np.minimum(max_rates, rates), rates)
    if compute_digests:
        table[DIGEST_COLUMNS] = files.digests[file_indices]

    if not skip_bad:
        report_rows(
            errors,
            table,
            ~is_readable,
            lambda row: f"{row.path}: {row.FAULT}. {wording.bad_audio_fix}",
        )
    report_rows(
        errors,
        table,
        is_unselected & is_readable & (headers[:, CHANNEL_COMPARISON] != CHANNELS_EQUAL),
        lambda row: (
            f"{row.path} has several channels that may hold different people. {wording.channel_fix}"
        ),
    )
    channel_indices = pd.Index(list(ascii_lowercase)).get_indexer(channels)
    report_rows(
        errors,
        table,
        is_readable & (channel_indices >= channel_counts),
        lambda row: f"{row.path} has no channel {row.channel}. Choose another.",
    )
    _check_spans(table, file_seconds, is_readable, errors)


def _check_spans(
    table: pd.DataFrame, file_seconds: Array, is_readable: Array, errors: ErrorCollector
) -> None:
    start = table["start"].to_numpy()
    end = table["end"].to_numpy()
    is_empty = start >= np.minimum(end, file_seconds)
    overshoots = np.isfinite(end) & (end > file_seconds + END_TOLERANCE_SECONDS)
    report_rows(
        errors,
        table.assign(FILE_SECONDS=file_seconds),
        is_readable & (is_empty | overshoots),
        lambda row: (
            f"{row.utterance} runs from {row.start:g} s to {row.end:g} s, which is not a span of "
            f"the {row.FILE_SECONDS:.2f} s in {row.path}. Correct "
            f"{'its turns' if row.spans else 'start and end'}; they are in seconds."
        ),
    )
    report_rows(
        errors,
        table,
        table["SECONDS"].to_numpy() > 3600 * MAX_DURATION_HOURS,
        lambda row: (
            f"{row.utterance} lasts {row.SECONDS / 3600:.1f} hours, and the limit is "
            f"{MAX_DURATION_HOURS}. Cut it into several rows with start and end."
        ),
    )


class _AudioFiles:
    """Metadata of distinct files and commands, as arrays with one row for each."""

    def __init__(
        self, paths: Array, is_command: Array, compute_digests: bool, cache_prefix: str
    ) -> None:
        self._header_cache = cache_prefix + HEADER_CACHE
        self._paths = paths
        self._is_command = is_command
        self._has_new_headers = False
        self.headers = np.zeros((len(paths), 4), np.int64)
        self.digests = np.zeros((len(paths), 2), np.uint64)
        self.file_ids = np.zeros(len(paths), np.int64)
        self.error_messages = np.full(len(paths), "", object)

        file_paths = paths[~is_command].tolist()
        commands = paths[is_command].tolist()
        statuses = stat_files(file_paths)
        self.file_ids[~is_command] = statuses.file_ids
        self.file_ids[is_command] = [hash(command) for command in commands]
        self.error_messages[~is_command] = statuses.error_messages
        if compute_digests:
            self.digests[~is_command] = digest_files(
                file_paths, statuses, f"{cache_prefix}audio-digests"
            )
            self.digests[is_command] = digest_commands(commands, "command-digests")

    def read_headers(self) -> None:
        """Fill in `headers`, from the cache where it has the file's digest."""
        hits = caches.load_rows(self._header_cache, self.digests[:, 0], self.headers)
        for index in np.flatnonzero(~hits & (self.error_messages == "")).tolist():
            try:
                header = self._get_source(index).read_header()
            except BadAudioError as error:
                self.error_messages[index] = str(error)
            else:
                self.headers[index, :CHANNEL_COMPARISON] = header[:3]
                self._has_new_headers = True

    def compare_channels(self, indices: Array) -> None:
        """Compare the channels of these files, until enough differ to fill the error message."""
        comparisons = self.headers[:, CHANNEL_COMPARISON]
        differing_count = int((comparisons[indices] == CHANNELS_DIFFER).sum())
        for index in indices[comparisons[indices] == NOT_COMPARED]:
            if differing_count >= MAX_MESSAGES_PER_KIND:
                break
            try:
                are_equal = self._get_source(index).has_equal_channels()
            except BadAudioError as error:
                self.error_messages[index] = str(error)
            else:
                comparisons[index] = CHANNELS_EQUAL if are_equal else CHANNELS_DIFFER
                differing_count += not are_equal
                self._has_new_headers = True

    def update_cache(self) -> None:
        """Cache the valid headers. Errors are not cached, because they may be transient."""
        if self._has_new_headers and self.digests.any():
            is_valid = self.error_messages == ""
            caches.update_rows(
                self._header_cache, self.digests[is_valid, 0], self.headers[is_valid]
            )

    def _get_source(self, index: int) -> Source:
        return Source(self._paths[index], command=self._is_command[index])
