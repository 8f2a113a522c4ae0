"""Measure diarisation, and its effect on verdicts, on real and built conversations.

    python benchmarks/diarisation.py SYSTEM DATA_DIRECTORY [PART...]

The parts are the keys of PARTS; the default is all. DATA_DIRECTORY
holds the corpora harper, libri, libri-dev and ocean. The thresholds of ivecta.diarisation were
chosen on other recordings than the selections below. Acceptances need a calibrated system.
"""

import sys
from pathlib import Path

import numpy as np
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate
from sklearn.metrics import roc_curve

from conversations import (
    add_background,
    iter_conversations,
    iter_mixed_calls,
    iter_monologues,
    iter_utterances,
    load_utterance,
    read_rows,
)
from ivecta import System
from ivecta.arrays import Ragged
from ivecta.corpus.audio.spans import merge_spans
from ivecta.frontend.clip import Clip
from ivecta.frontend.samples import cut_blocks
from ivecta.inference.enrolled_speakers import EmbeddedRecordings
from ivecta.inference.recordings import embed_recordings
from ivecta.inference.system_model import EmbeddedTrials
from ivecta.inference.voice_trials import compute_list_llrs
from ivecta.inference.voices import build_diariser, embed_with_voices

CALLS = slice(60, 114)
SIDES = slice(100, 180)
CLIPS = slice(60, 80)
CONVERSATIONS = slice(14, 20)
MEETINGS = slice(20, 36)
MEETING_CLIPS = slice(80, 140)
MONOLOGUES = slice(0, 20)
MONOLOGUE_SECONDS = 70
TELEVISION_ROWS = slice(180, None)
TELEVISION_SPEAKER_COUNT = 10
TELEVISION_SECONDS = 300
# pyannote's collar is the total width, so this forgives 0.25 s on either side of a boundary.
COLLAR_SECONDS = 0.5


def build_annotation(turns):
    """Return (start, end, speaker) triples as a pyannote annotation."""
    annotation = Annotation()
    for track, (start, end, speaker) in enumerate(turns):
        annotation[Segment(start, end), track] = speaker
    return annotation


def build_clips(recordings):
    """Return each recording as a clip."""
    return [Clip(recording.samples, recording.rate) for recording in recordings]


def embed_as_compare_does(model, recordings):
    """Return the whole recordings' embeddings, and the voices of those not judged whole, by row."""
    embedded, voices_by_row = embed_with_voices(model, model.groups[0], build_clips(recordings))
    return embedded.recordings, voices_by_row


def find_voices(model, recordings):
    """Return for each recording the voices that a verdict would judge separately."""
    return list(map(build_diariser(model.groups[0]).split_voices, build_clips(recordings)))


def print_counts(name, model, recordings, all_voices):
    """Print how often several voices were found and, for conversations, the DER."""
    counts = np.array([max(len(voices), 1) for voices in all_voices])
    correct_count = (counts == [len(recording.speakers) for recording in recordings]).sum()
    print(f"{name}: {len(counts)}, several voices {sum(counts > 1)}, right count {correct_count}")
    if len(recordings[0].speakers) == 1:
        return
    metric = DiarizationErrorRate(collar=COLLAR_SECONDS)
    for recording, clip, voices in zip(recordings, build_clips(recordings), all_voices):
        voices = voices or build_diariser(model.groups[0]).diarise(clip, 1)
        turns = [(*turn, voice.label) for voice in voices for turn in voice.turns]
        extent = Timeline([Segment(0, clip.seconds)])
        metric(build_annotation(recording.turns), build_annotation(turns), uem=extent)
    parts = ("confusion", "missed detection", "false alarm")
    rates = ", ".join(f"{part} {metric[part] / metric['total']:.1%}" for part in parts)
    print(f"  DER {abs(metric):.1%}: {rates}")


def print_acceptances(name, model, embedded, voices_by_row, is_pair):
    """Print how many of the (known, questioned) pairs in the matrix `is_pair` are accepted."""
    group = model.groups[0]
    enrolment_rows = Ragged.singles(np.arange(len(embedded)))
    trials = EmbeddedTrials(embedded.embeddings, enrolment_rows, *np.nonzero(is_pair))
    features = group.compute_trial_features(trials, group.score_trials(model.weights, trials))
    whole_count, count = (
        np.sum(~llrs.withheld & (llrs.values >= model.threshold))
        for llrs in (
            model.compute_llrs(features),
            compute_list_llrs(model, group, embedded, voices_by_row, trials, features),
        )
    )
    print(f"{name}: {is_pair.sum()} pairs, accepted {count}, or {whole_count} if taken whole")


def measure_eer(model, sides, side_embeddings, calls, parts_by_call):
    """Return the EER of each known side against the best of each call's embedded parts."""
    parts = [part for call_parts in parts_by_call for part in call_parts]
    model_indices, test_rows = np.divmod(np.arange(len(sides) * len(parts)), len(parts))
    trials = EmbeddedTrials(
        EmbeddedRecordings.concatenate([side_embeddings, *parts]).embeddings,
        Ragged.singles(np.arange(len(sides))),
        model_indices,
        len(sides) + test_rows,
    )
    scores = model.groups[0].score_trials(model.weights, trials).reshape(len(sides), -1)
    best_scores = np.maximum.reduceat(scores, np.cumsum([0, *map(len, parts_by_call)])[:-1], axis=1)
    is_target = np.array([[side.speakers[0] in call.speakers for call in calls] for side in sides])
    is_other_call = np.array([[call.name not in side.name for call in calls] for side in sides])
    false_alarms, hits, _ = roc_curve(is_target[is_other_call], best_scores[is_other_call])
    return np.interp(0, false_alarms + hits - 1, false_alarms)


def embed_true_turns(model, call):
    """Return the embedding of each speaker's reference turns."""
    clips = []
    for speaker in call.speakers:
        spans = merge_spans(turn[:2] for turn in call.turns if turn[2] == speaker)
        clips.append(Clip(next(cut_blocks([call.samples], spans, call.rate, 0)), call.rate))
    embedded = embed_recordings(model.groups[0].embedders, clips).recordings
    return [embedded[np.array([row])] for row in range(len(clips))]


def measure_calls(model, data_directory):
    """Print the figures for mixed calls and single sides."""
    corpus = data_directory / "harper"
    measure_verdicts(
        model, list(iter_mixed_calls(corpus, CALLS)), list(iter_utterances(corpus, SIDES))
    )


def measure_meetings(model, data_directory):
    """Print the same figures for conversations of three and four readers, and single clips."""
    corpus = data_directory / "libri"
    conversations = list(iter_conversations(corpus, MEETINGS))
    measure_verdicts(model, conversations, list(iter_utterances(corpus, MEETING_CLIPS)))


def measure_verdicts(model, calls, sides):
    """Print the voices found, the acceptances between `calls`, and their EER against `sides`."""
    embedded, voices_by_row = embed_as_compare_does(model, calls)
    call_voices = [voices_by_row.get(row, []) for row in range(len(calls))]
    print_counts(
        "Mixed calls", model, calls, [[item.voice for item in items] for items in call_voices]
    )
    speakers = [set(call.speakers) for call in calls]
    is_pair = np.array([[len(first & second) == 1 for second in speakers] for first in speakers])
    print_acceptances("Calls that share one speaker", model, embedded, voices_by_row, is_pair)

    side_embeddings, side_voices = embed_as_compare_does(model, sides)
    print_counts(
        "Single sides", model, sides, [side_voices.get(row, []) for row in range(len(sides))]
    )
    whole_parts = [[embedded[np.array([row])]] for row in range(len(calls))]
    parts_by_name = {
        "whole": whole_parts,
        "diarised": [
            [item.recording for item in items] or whole
            for items, whole in zip(call_voices, whole_parts)
        ],
        "true turns": [embed_true_turns(model, call) for call in calls],
    }
    for name, parts in parts_by_name.items():
        print(f"EER, {name}: {measure_eer(model, sides, side_embeddings, calls, parts):.1%}")


def measure_conversations(model, data_directory):
    """Print the figures for conversations of three and four speakers, and for single clips."""
    for corpus in ("libri", "ocean"):
        for name, items in (
            ("Conversations", iter_conversations(data_directory / corpus, CONVERSATIONS)),
            ("Clips", iter_utterances(data_directory / corpus, CLIPS)),
        ):
            recordings = list(items)
            print_counts(f"{name} of {corpus}", model, recordings, find_voices(model, recordings))


def measure_monologues(model, data_directory):
    """Print how many long recordings of one reader `diarise` splits."""
    recordings = list(iter_monologues(data_directory / "libri-dev", MONOLOGUES, MONOLOGUE_SECONDS))
    all_voices = list(map(build_diariser(model.groups[0]).diarise, build_clips(recordings)))
    print_counts("Monologues", model, recordings, all_voices)


def measure_television(model, data_directory, corpus_name="harper"):
    """Print the acceptances among different speakers who have one reader behind them."""
    corpus = data_directory / corpus_name
    rows = {row["speaker"]: row for row in read_rows(corpus)[TELEVISION_ROWS]}
    speakers = [
        load_utterance(corpus, row) for row in list(rows.values())[:TELEVISION_SPEAKER_COUNT]
    ]
    readers = iter_monologues(data_directory / "libri-dev", slice(20, None), TELEVISION_SECONDS)
    for attenuation_db, reader in zip((10, 15, 20), readers):
        recordings = [
            add_background(recording, reader, attenuation_db, seed)
            for seed, recording in enumerate(speakers)
        ]
        embedded, voices_by_row = embed_as_compare_does(model, recordings)
        found_count = sum(len(voices) > 1 for voices in voices_by_row.values())
        name = f"Television at -{attenuation_db} dB behind {corpus_name}, found in {found_count}"
        print_acceptances(name, model, embedded, voices_by_row, ~np.eye(len(speakers), dtype=bool))


PARTS = {
    "calls": measure_calls,
    "meetings": measure_meetings,
    "conversations": measure_conversations,
    "monologues": measure_monologues,
    "television": measure_television,
}

if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    system_model = System.load(sys.argv[1]).model
    for part_name in sys.argv[3:] or PARTS:
        PARTS[part_name](system_model, Path(sys.argv[2]))
