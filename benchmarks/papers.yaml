# Do the spline kernel and DNE win anywhere? benchmarks/papers.py fills in `data` and any network,
# runs this, and picks each method's settings by results/dev_metrics.tsv.

embeddings:
  ivector:      # a plain front end, since the papers' own leave little of a short clip
    features: {n_mfcc: 20, deltas: 1, normalise: [level]}

transforms:
  wccn_much: {kind: wccn, shrinkage: 0.8}
  dne_1: {kind: dne, rivals: 1}
  dne_30: {kind: dne, rivals: 30}
  dne_50: {kind: dne, dim: 50}
  npe_3: {kind: npe, neighbours: 3}
  npe_30: {kind: npe, neighbours: 30}
  npe_50: {kind: npe, dim: 50}

scorers:
  spline_soft: {kind: svm_spline, C: 0.1}
  svm_cosine_soft: {kind: svm_cosine, C: 0.1}
  plda_much: {kind: plda, shrinkage: 0.8, between_shrinkage: 0.8}

# One table for each method. Its rows are the settings to choose from.
tables:
  spline:
    - {transform: [none, lda+wccn, wccn_much], scorer: [svm_spline, spline_soft], norm: [none, zt]}
  svm_cosine:
    - {transform: [none, lda+wccn, wccn_much], scorer: [svm_cosine, svm_cosine_soft], norm: [none, zt]}
  cosine:
    - {transform: [none, lda+wccn, wccn_much], scorer: cosine, norm: [none, zt]}
  dne:
    - {transform: [dne, dne+wccn, dne+lda+wccn, dne_1+wccn, dne_30+wccn, dne_50+wccn], scorer: svm_cosine}
  npe:
    - {transform: [npe, npe+wccn, npe+lda+wccn, npe_3+wccn, npe_30+wccn, npe_50+wccn], scorer: svm_cosine}
  plda:
    - {transform: length_norm, scorer: [plda, plda_much], norm: [none, s]}

sweep:
  seed: [0, 1, 2]
