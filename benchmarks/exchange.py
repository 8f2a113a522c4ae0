"""CPU seconds of `ivecta export`, and of the readers of other toolkits' files."""

import gzip
import json
import os
import resource
import time
from pathlib import Path

import kaldi_native_io
import numpy as np
import soundfile

from inputs import synthesise_speech, write_audio_corpus, write_vector_corpus
from ivecta.corpus import caches
from ivecta.corpus.kaldi_features import load_feature_index
from ivecta.corpus.layouts.lhotse import read_lhotse
from ivecta.corpus.vectors.formats import read_vectors
from ivecta.frontend import Augmentation, FrontEnd
from ivecta.frontend.clip import Clip
from ivecta.planning.sounds import plan_sounds
from measure import print_row, time_command, write_config

UTTERANCE_COUNTS = (1000, 100_000)
FRAME_COUNT = 50
FEATURE_COUNT = 20
RATE = 16000


def measure_cpu_seconds(call):
    """Return the CPU seconds of one call in this process."""
    start = time.process_time()
    call()
    return time.process_time() - start


def measure_command(*arguments):
    """Run `ivecta`, and return its CPU seconds and its peak memory in MB."""
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    _, megabytes = time_command(*arguments)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start, megabytes


def write_feature_project(count):
    """Write a project of `count` utterances with compressed features and a VAD; return its name."""
    name = f"features{count}"
    config = write_vector_corpus(name, 2, count // 10, count // 10, count * 8 // 10, count)
    ids, _ = read_vectors(config["embeddings"]["x"]["vectors"])
    directory = os.path.abspath(name)
    rng = np.random.default_rng(0)
    with (
        kaldi_native_io.CompressedMatrixWriter(
            f"ark,scp:{directory}/feats.ark,{directory}/feats.scp"
        ) as feature_writer,
        kaldi_native_io.FloatVectorWriter(
            f"ark,scp:{directory}/vad.ark,{directory}/vad.scp"
        ) as vad_writer,
    ):
        for utterance in ids:
            frames = rng.standard_normal((FRAME_COUNT, FEATURE_COUNT), np.float32)
            feature_writer.write(
                utterance, frames, kaldi_native_io.CompressionMethod.kSpeechFeature
            )
            vad_writer.write(utterance, (np.arange(FRAME_COUNT) % 5 > 0).astype(np.float32))
    sizes = {"ubm": {"components": 16}, "extractor": {"rank": 20, "iterations": 1}}
    return write_config(name, data=config["data"], embeddings={"x": {"feats": directory} | sizes})


def benchmark_feature_reader(count, directory):
    """Time indexing and reading feats.scp against Kaldi's C++ reader."""

    def read_with_kaldi():
        with kaldi_native_io.SequentialFloatMatrixReader(f"scp:{directory}/feats.scp") as reader:
            return sum(len(matrix) for _, matrix in reader)

    peer = "kaldi-native-io, without the VAD", measure_cpu_seconds(read_with_kaldi)
    for label in ("Indexing", "Indexing again"):
        seconds = measure_cpu_seconds(lambda: load_feature_index(Path(directory), use_vad=True))
        caches.save_caches()
        print_row(f"{label} feats.scp and vad.scp, {count:,} utterances", seconds, None, *peer)
    index = load_feature_index(Path(directory), use_vad=True)
    seconds = measure_cpu_seconds(lambda: sum(len(item[0]) for item in index.iter_frames()))
    print_row(f"Reading their frames, {count:,} utterances", seconds, None, *peer)


def benchmark_exports(count, directory):
    """Time each kind of export from a finished project, against planning alone."""
    peer = "`ivecta check`", measure_command("check", "-d", directory)[0]
    for arguments in (
        "features --out x.ark --id utterance0000001",
        "features --out x.ark",
        "features --out x.npz",
        "statistics --out x.h5",
        "vectors --out x.npz",
        "models --out x.npz",
    ):
        cost = measure_command("export", "-d", directory, *arguments.split())
        print_row(f"`ivecta export {arguments}`, {count:,} utterances", *cost, *peer)
        for path in Path().glob("x.*"):
            path.unlink()


def benchmark_export():
    """Time importing Kaldi's features, and exporting what is computed from them."""
    for count in UTTERANCE_COUNTS:
        directory = write_feature_project(count)
        benchmark_feature_reader(count, directory)
        cost = measure_command("run", "scores", "-d", directory, "--cores", 1)
        print_row(f"`ivecta run scores` on those features, {count:,} utterances", *cost)
        benchmark_exports(count, directory)


def benchmark_lhotse():
    """Time reading supervisions and cuts against parsing their JSON alone."""
    for count in UTTERANCE_COUNTS:
        items = {"recordings": [], "supervisions": [], "cuts": []}
        for index in range(count):
            span = {"id": f"u{index}", "start": 0.0, "duration": 8.0, "channel": 0}
            source = {"type": "file", "channels": [0], "source": f"/audio/{index}.wav"}
            recording = {"id": f"u{index}", "sources": [source], "duration": 8.0}
            labels = {"speaker": f"s{index // 50}", "gender": "f", "custom": {"split": "dev"}}
            supervision = span | labels | {"recording_id": f"u{index}"}
            cut = span | {"supervisions": [supervision], "recording": recording, "type": "MonoCut"}
            for values, item in zip(items.values(), (recording, supervision, cut)):
                values.append(json.dumps(item) + "\n")
        for kind, lines in items.items():
            Path(f"{kind}.jsonl.gz").write_bytes(gzip.compress("".join(lines).encode(), 1))
        for kinds in (["supervisions", "recordings"], ["cuts"]):
            paths = [Path(f"{kind}.jsonl.gz") for kind in kinds]
            print_row(
                f"Reading lhotse's {' and '.join(kinds)}, {count:,} utterances",
                measure_cpu_seconds(lambda paths=paths: read_lhotse(paths, False)),
                None,
                "`json.loads` of each line",
                measure_cpu_seconds(lambda paths=paths: parse_json_lines(paths)),
            )


def parse_json_lines(paths):
    """Return the items of compressed JSON lines."""
    return [
        json.loads(line)
        for path in paths
        for line in gzip.decompress(path.read_bytes()).splitlines()
    ]


def benchmark_sounds():
    """Time scanning directories of sounds, and the features of corrupted copies."""
    rng = np.random.default_rng(0)
    os.mkdir("noises")
    soundfile.write("noises/noise.wav", rng.normal(0, 0.1, 240 * RATE), RATE)
    response = rng.normal(0, 0.1, RATE) * np.geomspace(1, 1e-3, RATE)
    for count in (100, 10_000):
        os.mkdir(f"rooms{count}")
        for index in range(count):
            soundfile.write(f"rooms{count}/{index}.wav", np.roll(response, index), RATE)
        settings = Augmentation((), None, 0, noises="noises", impulse_responses=f"rooms{count}")
        for label in ("Scanning", "Scanning again"):
            seconds = measure_cpu_seconds(lambda item=settings: plan_sounds(item, np.zeros(0)))
            caches.save_caches()
            print_row(f"{label} {count:,} impulse responses", seconds)
    library = plan_sounds(settings, np.zeros(0)).build_content()
    augmentation = settings.resolve_auto(np.ones(1), 1)
    front_end = FrontEnd(RATE)
    for duration, count in ((4, 200), (1200, 1)):
        clip = Clip(synthesise_speech(duration, RATE), RATE)

        def compute_segments(corrupt, clip=clip, count=count):
            for _ in range(count):
                list(augmentation.segments(front_end, clip, rng, corrupt=corrupt))

        compute_segments(None, count=1)
        print_row(
            f"Features with two corrupted copies, {count} × {duration} s",
            measure_cpu_seconds(lambda: compute_segments(library.corrupt_samples)),
            None,
            "three times the clean features",
            3 * measure_cpu_seconds(lambda: compute_segments(None)),
        )


def benchmark_embed_table():
    """Time `ivecta embed` on a table against the same files as a directory."""
    data = write_audio_corpus("clips", 2, 8000, 200, 50, 750, 1000, voices=20)
    embedding = {"ubm": {"components": 16}, "extractor": {"rank": 10, "iterations": 1}}
    write_config("clips", data=data, embeddings={"x": embedding}, simulate_conditions=False)
    measure_command("run", "results/system.h5", "-d", "clips", "--cores", 1)
    command = "embed", "clips/results/system.h5", "--out", "x.npz"
    print_row(
        "`ivecta embed`, a table of 1,000 clips",
        *measure_command(*command, data["utterances"]),
        "their directory",
        measure_command(*command, "clips/audio")[0],
    )
