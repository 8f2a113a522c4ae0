"""Conversations with known turns, built from corpora of single speakers."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ivecta.arrays import Array
from ivecta.corpus.audio.source import Source
from ivecta.frontend.clip import Clip
from ivecta.frontend.samples import iter_chunks, split_into_frames

Turn = tuple[float, float, str]


@dataclass(frozen=True)
class Recording:
    """Samples, with the start, end and speaker of each reference turn."""

    name: str
    samples: Array
    rate: int
    turns: list[Turn]

    @property
    def speakers(self) -> list[str]:
        """The distinct speakers, in order of first appearance."""
        return list(dict.fromkeys(speaker for _, _, speaker in self.turns))


def read_rows(corpus: Path) -> list[dict[str, str]]:
    """Return the corpus's evaluation utterances, in a fixed random order."""
    with (corpus / "utterances.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["set"] == "eval"]
    return [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]


def load_utterance(corpus: Path, row: dict[str, str]) -> Recording:
    """Return one utterance as a recording with a single turn."""
    clip = Source(str(corpus / row["path"])).read()
    samples = np.concatenate(list(iter_chunks(clip.samples)))
    return Recording(row["utterance"], samples, clip.rate, [(0, clip.seconds, row["speaker"])])


def iter_utterances(corpus: Path, selection: slice) -> Iterator[Recording]:
    """Yield the selected evaluation utterances."""
    return (load_utterance(corpus, row) for row in read_rows(corpus)[selection])


def iter_mixed_calls(corpus: Path, selection: slice) -> Iterator[Recording]:
    """Yield the selected calls between two evaluation speakers, as the sum of both sides."""
    turns: dict[str, list[Turn]] = {}
    for line in (corpus / "turns.rttm").read_text().splitlines():
        _, call, _, start, duration, _, _, speaker, *_ = line.split()
        turns.setdefault(call, []).append((float(start), float(start) + float(duration), speaker))
    sides: dict[str, list[dict[str, str]]] = {}
    for row in read_rows(corpus):
        sides.setdefault(row["utterance"].rpartition("-")[0], []).append(row)
    calls = [call for call, rows in sides.items() if len({row["speaker"] for row in rows}) == 2]
    for call in calls[selection]:
        recordings = [load_utterance(corpus, row) for row in sides[call]]
        samples = np.zeros(max(len(side.samples) for side in recordings), np.float32)
        for side in recordings:
            samples[: len(side.samples)] += side.samples
        yield Recording(call, samples, recordings[0].rate, sorted(turns[call]))


def iter_conversations(corpus: Path, selection: slice) -> Iterator[Recording]:
    """Yield conversations of three and four speakers, who each take three turns of up to 6 s.

    The turns have equal levels and no added pauses. Each speaker's come from one session.
    """
    rows = read_rows(corpus)
    all_speakers = sorted({row["speaker"] for row in rows})
    for seed in range(selection.start, selection.stop):
        rng = np.random.default_rng(seed)
        speaker_rows = []
        for speaker in rng.choice(all_speakers, 3 + seed % 2, replace=False):
            candidates = [row for row in rows if row["speaker"] == speaker]
            session = candidates[rng.integers(len(candidates))]["session"]
            candidates = [row for row in candidates if row["session"] == session]
            indices = np.resize(rng.permutation(len(candidates)), 3)
            speaker_rows.append([candidates[index] for index in indices])
        pieces = []
        turns: list[Turn] = []
        for round_rows in zip(*speaker_rows):
            for index in rng.permutation(len(round_rows)):
                utterance = load_utterance(corpus, round_rows[index])
                samples = utterance.samples[: round(rng.uniform(3, 6) * utterance.rate)]
                pieces.append(0.05 * samples / samples.std())
                start = turns[-1][1] if turns else 0.0
                turns.append((start, start + len(samples) / utterance.rate, utterance.speakers[0]))
        yield Recording(f"{corpus.name}{seed}", np.concatenate(pieces), utterance.rate, turns)


def iter_monologues(corpus: Path, selection: slice, seconds: float) -> Iterator[Recording]:
    """Yield for each selected session its utterances joined, up to `seconds`."""
    sessions: dict[tuple[str, str], list[dict[str, str]]] = {}
    for row in read_rows(corpus):
        sessions.setdefault((row["speaker"], row["session"]), []).append(row)
    for (speaker, session), rows in list(sessions.items())[selection]:
        pieces = []
        for row in rows:
            utterance = load_utterance(corpus, row)
            pieces.append(utterance.samples)
            if sum(map(len, pieces)) >= seconds * utterance.rate:
                break
        samples = np.concatenate(pieces)[: round(seconds * utterance.rate)]
        turns = [(0, len(samples) / utterance.rate, speaker)]
        yield Recording(f"{speaker}-{session}", samples, utterance.rate, turns)


def add_background(
    recording: Recording, background: Recording, attenuation_db: float, seed: int
) -> Recording:
    """Return `recording` with a random excerpt of `background` behind it, as of a television."""
    samples = Clip(background.samples, background.rate).at(recording.rate)
    offset = np.random.default_rng(seed).integers(len(samples))
    samples = np.resize(np.roll(samples, -offset), len(recording.samples))
    gain = _measure_speech_level(recording.samples) / _measure_speech_level(samples)
    mixture = recording.samples + np.float32(gain * 10 ** (-attenuation_db / 20)) * samples
    return replace(recording, samples=mixture)


def _measure_speech_level(samples: Array) -> float:
    """Return the RMS amplitude of the frames within 20 dB of the loud ones."""
    powers = np.square(split_into_frames(samples, 256, 256)).mean(axis=1)
    return float(np.sqrt(powers[powers > np.quantile(powers, 0.99) / 100].mean()))
