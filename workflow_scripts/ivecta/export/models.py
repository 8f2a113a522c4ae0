"""The enrolled speaker models of one system."""

from collections.abc import Iterator

import numpy as np

from ivecta import storage
from ivecta.arrays import Array, Ragged, iter_blocks
from ivecta.config.grid import SystemSpec
from ivecta.embeddings import Embeddings
from ivecta.errors import InputError
from ivecta.export.files import Export, Record
from ivecta.export.utterances import locate_vectors
from ivecta.export.work_directory import Request, WorkDirectory
from ivecta.jobs.vector_loading import load_embeddings
from ivecta.scoring import PLDA, SVM, Cosine, Scorer
from ivecta.scoring.backend import BackEnd
from ivecta.utils.registration import is_builtin

MODELS_PER_BATCH = 1024
SVM_RAGGED_NAMES = ("support_vectors", "weights")


def export_models(work: WorkDirectory, request: Request) -> Export:
    """Return the requested models, enrolled as the rule `enrol_models` enrols them."""
    spec = work.select_system(request)
    trials = work.systems.dataset.layout.trials
    model_groups = work.table["GROUP"].to_numpy()[trials.model_rows]
    names = trials.model_names
    indices = work.select_ids(request, "model", names, model_groups, np.ones(len(names), bool))
    indices = _drop_incomplete_models(work, request, spec, indices)

    streams = {}
    shared_arrays = {}
    groups = work.list_groups(model_groups[indices])
    group_indices = np.zeros(len(indices), int)
    for group_index, mask in groups:
        group_indices[mask] = group_index
        path = work.systems.backends[spec][group_index].output
        work.require_files([path], "scores")
        backend = storage.read(path, BackEnd)
        enrolment = trials.enrolment.take(indices[mask])
        rows, positions = np.unique(enrolment.values, return_inverse=True)
        vector_paths = work.systems.embeddings[spec.embedding][group_index].plan_rows(rows)
        embeddings, _ = load_embeddings(vector_paths, work.table["utterance"].to_numpy()[rows])
        streams[group_index] = _iter_models(backend, embeddings, enrolment.with_values(positions))
        suffix = f"_{group_index}" if len(groups) > 1 else ""
        for name, array in _get_shared_arrays(backend.scorer).items():
            shared_arrays[name + suffix] = array

    ragged_names: tuple[str, ...] = ()
    to_kaldi = _get_vector
    if not is_builtin(type(backend.scorer)):
        ragged_names = tuple(backend.enrol(embeddings, Ragged.singles(positions[:1])))
        to_kaldi = _reject_kaldi_format
    elif isinstance(backend.scorer, SVM):
        ragged_names = SVM_RAGGED_NAMES
        to_kaldi = _pack_svm
    return Export(
        ids=names[indices].tolist(),
        records=(next(streams[group_index]) for group_index in group_indices.tolist()),
        to_kaldi=to_kaldi,
        ragged_names=ragged_names,
        shared_arrays=shared_arrays | work.describe_groups(group_indices.tolist()),
    )


def _drop_incomplete_models(
    work: WorkDirectory, request: Request, spec: SystemSpec, indices: Array
) -> Array:
    """Return the models none of whose utterances was skipped, and report the others."""
    trials = work.systems.dataset.layout.trials
    enrolment = trials.enrolment.take(indices)
    planners = work.systems.embeddings[spec.embedding]
    _, utterance_reasons = locate_vectors(work, planners, np.unique(enrolment.values))
    ids = work.table["utterance"].to_numpy()[enrolment.values]
    reasons = {
        trials.model_names[index]: f"for its utterance {name}, {utterance_reasons[name]}"
        for index, name in zip(indices.repeat(enrolment.counts), ids)
        if name in utterance_reasons
    }
    work.report_skipped(request, reasons, len(indices))
    return indices[[name not in reasons for name in trials.model_names[indices]]]


def _iter_models(backend: BackEnd, embeddings: Embeddings, enrolment: Ragged) -> Iterator[Record]:
    """Yield a record for each group of `enrolment`, which holds rows of `embeddings`."""
    scorer = backend.scorer
    for span in iter_blocks(len(enrolment), MODELS_PER_BATCH):
        rows = enrolment.take(np.arange(span.start, span.stop))
        models = backend.enrol(embeddings, rows)
        if not is_builtin(type(scorer)):
            for index in range(len(rows)):
                yield {name: groups[index] for name, groups in models.items()}
        elif isinstance(scorer, SVM):
            for index in range(len(rows)):
                yield _describe_svm(scorer, {name: item[index] for name, item in models.items()})
        else:
            if isinstance(scorer, Cosine):
                vectors = models["direction"].values
            else:
                projected = backend.project_embeddings(embeddings[rows.values])
                vectors = rows.with_values(projected).means()
            for vector, count in zip(vectors, rows.counts):
                yield {"vectors": vector, "counts": count}


def _describe_svm(svm: SVM, model: Record) -> Record:
    """Return an SVM whose support vectors are in the units of the transformed vectors."""
    vectors = np.vstack([model["positives"], svm.impostors_[model["support"]]])
    weights = np.concatenate([model["positive_weights"], model["weights"]])
    is_support = weights != 0
    return {
        "support_vectors": (svm.unit_ * vectors[is_support]).astype(np.float32),
        "weights": weights[is_support],
        "bias": model["bias"][0],
        "scale": np.array(svm.unit_),
    }


def _get_shared_arrays(scorer: Scorer) -> dict[str, Array]:
    if not (isinstance(scorer, PLDA) and is_builtin(type(scorer))):
        return {}
    return {"plda_mean": scorer.mean_, "plda_axes": scorer.axes_, "plda_between": scorer.between_}


def _get_vector(record: Record) -> Array:
    return record["vectors"]


def _pack_svm(record: Record) -> Array:
    """Return rows of [weight, support vector], and a last row of [bias, scale, 0, ...]."""
    rows = np.column_stack([record["weights"], record["support_vectors"]])
    last_row = np.zeros(rows.shape[1])
    last_row[:2] = record["bias"], record["scale"]
    return np.vstack([rows, last_row])


def _reject_kaldi_format(record: Record) -> Array:
    raise InputError("An ark cannot hold the models of a plugin's scorer. Use .npz or .h5.")
