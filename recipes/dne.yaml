# yaml-language-server: $schema=ivecta.schema.json
# Tables 1 to 5 of the paper on discriminant neighbourhood embedding. See docs/papers.md.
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

# The sets that train each part. The paper uses no norm, and a cohort from `train` would take half
# of the SVMs' impostor speakers.
train_on: {ubm: [train], extractor: [train], backend: [train], impostors: [train], cohort: []}

split_by: auto                  # separate models for each gender, if the corpus gives genders

embeddings:
  ivector:
    features:
      sample_rate: 8000
      n_mfcc: 18
      deltas: 1
      vad: energy
      fill_missing_bands: false
      normalise: [warp]
    ubm: {components: auto, quick_alignment: false}   # the paper's 1,024 where the data allows
    extractor: {rank: auto, exact_iterations: all}

transforms: {}                  # such as dne: {rivals: 5, balance: false}
scorers: {}

tables:
  table1_alone:
    - {embedding: ivector, transform: [npe, dne], scorer: svm_cosine}
  table2_lda:
    - {embedding: ivector, transform: [npe+lda, dne+lda], scorer: svm_cosine}
  table3_wccn:
    - {embedding: ivector, transform: [npe+wccn, dne+wccn], scorer: svm_cosine}
  table4_lda_wccn:
    - {embedding: ivector, transform: [npe+lda+wccn, dne+lda+wccn], scorer: svm_cosine}
  table5_plda:
    - {embedding: ivector, transform: length_norm, scorer: plda}
    - {embedding: ivector, transform: dne+lda+wccn, scorer: svm_cosine}

recommended:                    # the paper's best
  - {embedding: ivector, transform: dne+lda+wccn, scorer: svm_cosine}

costs: [sre08]                  # the paper names no costs
table_dcf: unnormalised         # as its figures seem to be
simulate_conditions: false      # true: the exported system also gives ratios for degraded speech
shards: auto
seed: 0
results_directory: results/dne   # beside the other recipes' results, with one work/
