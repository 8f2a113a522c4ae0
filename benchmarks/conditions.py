"""Measure a system's verdicts when one recording or both have a degradation.

    python benchmarks/conditions.py SYSTEM CORPUS [SECONDS]

CORPUS holds utterances.csv. Each of 100 evaluation clips, cut to SECONDS (default 5) of its speech,
is enrolled alone and scored against the others of its gender, or all others if genders are unknown.
Target trials cross sessions where those are known. The conditions are implemented here,
independently of those that ivecta simulates.
"""

import io
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import soxr
from scipy.ndimage import binary_dilation
from scipy.signal import butter, fftconvolve, iirpeak, istft, lfilter, stft

from ivecta import System
from ivecta.metrics import cllr

SAMPLE_RATE = 16000
DEFAULT_SECONDS = 5
MAX_SPEAKERS = 25
MAX_CLIPS = 100
FRAME_SAMPLES = 320
SPEECH_RANGE_DB = 30
HANGOVER_FRAMES = 5
rng = np.random.default_rng(0)


def extract_speech(samples, seconds):
    """Return the first `seconds` of the frames within SPEECH_RANGE_DB of the speech level."""
    frame_starts = np.arange(0, len(samples), FRAME_SAMPLES)
    energies = np.add.reduceat(samples**2, frame_starts)
    # A high percentile is speech even in a call that is mostly silence, and ignores clicks.
    threshold = np.percentile(energies, 99) / 10 ** (SPEECH_RANGE_DB / 10)
    # The hangover keeps weak consonants, and moves the cuts into pauses.
    is_speech = binary_dilation(energies >= threshold, iterations=HANGOVER_FRAMES)
    sample_mask = np.repeat(is_speech, FRAME_SAMPLES)[: len(samples)]
    return samples[sample_mask][: seconds * SAMPLE_RATE]


def prepend_ringing(samples):
    """Return the samples after one second of a ringback tone."""
    times = np.arange(SAMPLE_RATE) / SAMPLE_RATE
    ringing = np.sin(2 * np.pi * np.outer(times, (440, 480))).sum(axis=1)
    return np.r_[0.1 * ringing, samples]


def apply_telephone_band(samples):
    """Return the band from 300 to 3,400 Hz, resampled to 8 kHz."""
    band_pass = butter(4, [300, 3400], "band", fs=SAMPLE_RATE)
    return soxr.resample(lfilter(*band_pass, samples), SAMPLE_RATE, 8000)


def add_noise(samples, snr_db):
    """Return the samples with white noise at `snr_db`."""
    return samples + rng.normal(0, samples.std() / 10 ** (snr_db / 20), len(samples))


def add_resonance(samples):
    """Return the samples with a 14 dB peak at 1,200 Hz."""
    return (samples + 4 * lfilter(*iirpeak(1200, 3, SAMPLE_RATE), samples)) / 4


def drop_packets(samples):
    """Return the samples with 15% of the 20 ms packets set to zero."""
    return samples * np.repeat(rng.random(len(samples)) > 0.15, 320)[: len(samples)]


def add_reverberation(samples):
    """Return the samples in a room whose reverberation decays by 60 dB in about 0.5 s."""
    response = 0.05 * np.random.default_rng(5).normal(size=6000) * np.exp(-np.arange(6000) / 1200)
    response[0] = 1
    return 0.3 * fftconvolve(samples, response)[: len(samples)]


def encode_opus(samples):
    """Return the samples after Opus at its lowest bit rate."""
    stream = io.BytesIO()
    soundfile.write(stream, samples, SAMPLE_RATE, "OPUS", format="OGG", compression_level=1)
    stream.seek(0)
    return soundfile.read(stream)[0]


def suppress_noise(samples):
    """Return noisy samples after spectral subtraction, which leaves musical noise."""
    noisy = add_noise(samples, 15)
    spectra = stft(noisy, nperseg=512)[2]
    noise_power = 3 * np.median(np.abs(spectra[-40:]) ** 2)
    gains = np.sqrt(np.maximum(1 - noise_power / np.abs(spectra) ** 2, 0))
    return istft(gains * spectra, nperseg=512)[1]


def add_rumble(samples):
    """Return the samples with noise below 250 Hz at an SNR of 0 dB, as in a car."""
    rumble = apply_filter(rng.normal(size=len(samples)), 250, "low")
    return (samples + rumble * samples.std() / rumble.std()) / 2


def add_reflections(samples):
    """Return the samples with 12 strong reflections within 25 ms, as in a tiled room."""
    room_rng = np.random.default_rng(7)
    response = np.zeros(400)
    response[room_rng.integers(30, 400, 12)] = room_rng.uniform(-0.5, 0.5, 12)
    response[0] = 1
    return fftconvolve(samples, response)[: len(samples)] / 3


def reduce_bit_depth(samples):
    """Return the samples rounded to 4 bits of their own peak."""
    step = np.abs(samples).max() / 7
    return np.round(samples / step) * step


def apply_filter(samples, cutoff_hz, kind):
    """Return the samples after a Butterworth filter of order 2."""
    return lfilter(*butter(2, cutoff_hz, kind, fs=SAMPLE_RATE), samples)


def generate_sine(samples, frequency_hz):
    """Return a sine as long as `samples`."""
    return np.sin(2 * np.pi * frequency_hz * np.arange(len(samples)) / SAMPLE_RATE)


def change_speed(samples, factor):
    """Return the samples played `factor` times as fast."""
    return soxr.resample(samples, factor * SAMPLE_RATE, SAMPLE_RATE)


# Each condition maps samples to degraded samples. These guided the domain check's design.
DESIGN_CONDITIONS = {
    "None": lambda x: x,
    "Saved at 8 kHz": lambda x: soxr.resample(x, SAMPLE_RATE, 8000),
    "Telephone": apply_telephone_band,
    "White noise at 15 dB": lambda x: add_noise(x, 15),
    "A second of ringing first": prepend_ringing,
    "An offset of 0.01": lambda x: x + 0.01,
    "An echo at 60 ms": lambda x: 0.6 * (x + 0.6 * np.roll(x, 960)),
    "A resonance of 14 dB": add_resonance,
    "Aliasing": lambda x: np.repeat(x[::3], 3),
    "15% of packets lost": drop_packets,
    "Reverberation": add_reverberation,
    "A comb filter": lambda x: 0.5 * (x + 0.8 * np.roll(x, 32)),
    "Overdrive": lambda x: 0.3 * np.tanh(3 * x / x.std()),
    "20% faster": lambda x: change_speed(x, 1.2),
    "White noise at 6 dB": lambda x: add_noise(x, 6),
    "Muffled": lambda x: apply_filter(x, 700, "low"),
    "Tinny": lambda x: apply_filter(x, 1200, "high"),
    "Hum": lambda x: x + 0.3 * x.std() * np.sign(generate_sine(x, 100)),
    "GSM": lambda x: soxr.resample(x, SAMPLE_RATE, 8000) / np.abs(x).max() / 2,
    "Two seconds": lambda x: x[: 2 * SAMPLE_RATE],
}
# These did not guide it.
HELD_OUT_CONDITIONS = {
    "Low-rate Opus": encode_opus,
    "Noise suppression": suppress_noise,
    "Engine rumble": add_rumble,
    "A tiled room": add_reflections,
    "Four-bit samples": reduce_bit_depth,
    "A notch": lambda x: apply_filter(x, [800, 2000], "bandstop"),
    "A fan": lambda x: x * (1 + 0.7 * generate_sine(x, 25)) / 2,
    "15% slower": lambda x: change_speed(x, 0.85),
}
CONDITIONS = DESIGN_CONDITIONS | HELD_OUT_CONDITIONS
# The sample rate and the WAV subtype of the conditions that are not 16-bit at SAMPLE_RATE.
FORMATS = {"Saved at 8 kHz": (8000, "PCM_16"), "Telephone": (8000, "ULAW"), "GSM": (8000, "GSM610")}
# These are also applied to the test alone.
ONE_SIDED_CONDITIONS = (
    "Telephone",
    "White noise at 15 dB",
    "Reverberation",
    "Overdrive",
    "GSM",
    "Two seconds",
    "A comb filter",
    "Muffled",
)


def select_clips(corpus):
    """Return up to MAX_CLIPS evaluation rows, spread over speakers and their sessions."""
    table = pd.read_csv(corpus / "utterances.csv", dtype=str, na_filter=False)
    if "gender" not in table:
        table["gender"] = ""
    table = table[table["set"] == "eval"].sample(frac=1, random_state=0)
    table = table[table["speaker"].isin(table["speaker"].unique()[:MAX_SPEAKERS])]
    if "session" not in table or (table["session"] == "").all():
        table["session"] = table["utterance"]
    order = table.groupby(["speaker", "session"]).cumcount().argsort(kind="stable")
    return table.iloc[order].groupby("speaker").head(MAX_CLIPS // table["speaker"].nunique())


def build_trials(table):
    """Return each trial's enrolment row, test row and target flag, as three arrays."""
    same = {}
    for column in ("speaker", "session", "gender"):
        values = table[column].to_numpy(str)
        same[column] = np.equal.outer(values, values)
    is_trial = same["gender"] & ~(same["speaker"] & same["session"])
    enrol_rows, test_rows = np.nonzero(np.triu(is_trial))
    return enrol_rows, test_rows, same["speaker"][enrol_rows, test_rows]


def write_degraded_clips(paths, seconds, output_directory):
    """Write each recording's speech under each condition, as CONDITION_INDEX-CLIP_INDEX.wav."""
    for clip_index, path in enumerate(paths):
        samples = extract_speech(soxr.resample(*soundfile.read(path), SAMPLE_RATE), seconds)
        for condition_index, (name, degrade) in enumerate(CONDITIONS.items()):
            degraded = degrade(samples)
            sample_rate, subtype = FORMATS.get(name, (SAMPLE_RATE, "PCM_16"))
            output_path = output_directory / f"{condition_index}-{clip_index}.wav"
            soundfile.write(output_path, degraded.clip(-1, 1), sample_rate, subtype)


def read_answered_fraction(ratio_path):
    """Return the fraction of a ratio file's trials that have no reason for being withheld."""
    rows = [line for line in ratio_path.read_text().splitlines() if not line.startswith("#")]
    return np.mean([len(row.split()) == 3 for row in rows])


def main(system, corpus, seconds, work_directory):
    """Print one Markdown table row for each condition."""
    table = select_clips(corpus)
    enrol_rows, test_rows, targets = build_trials(table)
    write_degraded_clips([corpus / path for path in table["path"]], seconds, work_directory)
    condition_pairs = {name: (name, name) for name in CONDITIONS}
    condition_pairs |= {f"{name}, test only": ("None", name) for name in ONE_SIDED_CONDITIONS}
    trials_path = work_directory / "trials.txt"
    print("| Condition | Answered | Non-targets accepted | Targets accepted | Cllr |")
    for name, (enrol_condition, test_condition) in condition_pairs.items():
        enrol_prefix = list(CONDITIONS).index(enrol_condition)
        test_prefix = list(CONDITIONS).index(test_condition)
        lines = [
            f"{enrol_prefix}-{enrol_row} {test_prefix}-{test_row}\n"
            for enrol_row, test_row in zip(enrol_rows, test_rows)
        ]
        trials_path.write_text("".join(lines))
        ratio_path = work_directory / f"{name}.txt"
        llrs = np.log(10) * system.score(trials_path, work_directory, ratio_path, ratios=True)
        answered = read_answered_fraction(ratio_path)
        accepted = llrs >= system.model.threshold
        print(
            f"| {name} | {answered:.0%} | {accepted[~targets].mean():.1%} | "
            f"{accepted[targets].mean():.0%} | {cllr(llrs, targets):.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    clip_seconds = int(sys.argv[3]) if len(sys.argv) > 3 else DEFAULT_SECONDS
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(System.load(sys.argv[1]), Path(sys.argv[2]), clip_seconds, Path(temporary_directory))
