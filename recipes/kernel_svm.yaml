# yaml-language-server: $schema=ivecta.schema.json
# Table 2 of Li, Zhang, He and Liu: i-vectors scored by SVMs with ten kernels. See docs/papers.md.
# Relative paths start from the run's directory. docs/settings.md lists every key.

data:
  # A table (utterance, path, speaker, set), a Kaldi directory or a tree of speakers; or one
  # for each set, as {train: PATH, eval: PATH}. Under corpora/, the first run makes it.
  utterances: corpora/demo/utterances.csv
  # Lines of `enrol test [target|nontarget]`. With null, trials are drawn from the seed.
  trials: corpora/demo/trials.txt
  dev_trials: null      # labelled trials of other speakers, for calibration and fusion
  enrolment: null       # lines of `model utterance...`; without it, a model is one utterance
  channel: null         # a, b or mix, for recordings whose channels differ
  on_bad_audio: fail    # or skip: the results then list what was left out

# The sets that train each part.
train_on: {ubm: [train], extractor: [train], backend: [train], impostors: [train], cohort: [train]}

split_by: null

embeddings:
  ivector:
    features:
      sample_rate: 8000
      n_mfcc: 13
      deltas: 2
      pre_emphasis: 0.95
      vad: g7231
      drop_quietest: 0.25
      fill_missing_bands: false
      normalise: [cms, warp]
    ubm: {components: auto, quick_alignment: false}   # the paper's 1,024 where the data allows
    # The paper's rank is 400.
    extractor: {rank: auto, iterations: 6, exact_iterations: all, update_variances: true}

transforms:
  lda: {dim: auto}              # the paper's 200; add `shrinkage: 0` for its exact formula
scorers: {}                     # such as svm_gaussian: {sigma: 2, C: 1}

tables:
  kernels:
    - embedding: ivector
      transform: lda+wccn
      scorer:
        - cosine
        - svm_linear
        - svm_cosine
        - svm_polynomial
        - svm_gaussian
        - svm_multiquadric
        - svm_wave
        - svm_log
        - svm_spline
        - svm_cauchy
        - svm_tstudent
      norm: [none, zt]

# The paper's best. With only a few dozen training speakers, `norm: none` makes far fewer errors.
recommended:
  - {embedding: ivector, transform: lda+wccn, scorer: svm_spline, norm: zt}

costs: [sre08]
simulate_conditions: false      # true: the exported system also gives ratios for degraded speech
shards: auto
seed: 0
results_directory: results/kernel_svm   # beside the other recipes' results, with one work/
