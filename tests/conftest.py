import os

# Several test processes share the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import settings

from helpers import Experiment, make_speaker_vectors, write_corpus
from ivecta.corpus.layouts.synthetic import synthesise_corpus
from ivecta.corpus.vectors.formats import write_vectors
from ivecta.embedders import EMBEDDERS
from ivecta.scoring import KERNELS, SCORERS
from ivecta.transforms import TRANSFORMS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no process is left alone at the end."""
    items.sort(key=lambda item: item.path.stem not in ("test_slurm", "test_manual"))


@pytest.fixture(autouse=True)
def _restore_registries():
    """Keep the components that a test's plugins register from other tests."""
    originals = [
        (registry, dict(registry)) for registry in (EMBEDDERS, KERNELS, SCORERS, TRANSFORMS)
    ]
    yield
    for registry, original in originals:
        registry.clear()
        registry.update(original)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Synthetic speakers: 20 to train on and 12 to evaluate, with four utterances each."""
    directory = tmp_path_factory.mktemp("corpus")
    synthesise_corpus(directory, seed=1, speaker_counts=(20, 12), utterances_per_speaker=4)
    return directory


@pytest.fixture(scope="session")
def speech(corpus):
    return soundfile.read(corpus / "audio" / "voice000-0.wav", dtype="float32")[0]


@pytest.fixture(scope="session")
def plain_scores(corpus, tmp_path_factory):
    return Experiment(tmp_path_factory.mktemp("plain"), corpus).compute().read_scores()


@pytest.fixture
def imported(tmp_path):
    """Vectors of 40 training, 10 development and 10 evaluation speakers, four each."""
    vectors, speakers = make_speaker_vectors(60, 4, 12)
    table = pd.DataFrame({"utterance": [f"u{n}" for n in range(240)], "speaker": speakers})
    table["set"] = np.select([speakers < 40, speakers < 50], ["train", "dev"], "eval")
    write_vectors(tmp_path / "x.npz", table["utterance"].tolist(), vectors)

    def make_trials(first_index):
        left, right = np.array(np.triu_indices(40, 1)) + first_index
        labels = np.where(speakers[left] == speakers[right], "target", "nontarget")
        return pd.DataFrame(
            {"enrol": [f"u{n}" for n in left], "test": [f"u{n}" for n in right], "label": labels}
        )

    write_corpus(tmp_path / "dev", table, make_trials(160))
    corpus = write_corpus(tmp_path / "c", table, make_trials(200))
    embeddings = {"x": {"vectors": tmp_path / "x.npz"}}
    return Experiment(tmp_path / "e", corpus, embeddings=embeddings), vectors
