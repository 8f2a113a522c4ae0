# yaml-language-server: $schema=ivecta.schema.json
# A pretrained network, with its back end and its calibration fitted to your corpus.
# It needs the extra `networks`. docs/settings.md lists every key.

data:
  # A table (utterance, path, speaker, set), a Kaldi directory or a directory of speakers.
  utterances: corpora/demo/utterances.csv
  # Lines of `enrol test [target|nontarget]`. With null, trials are drawn from the seed.
  trials: corpora/demo/trials.txt
  dev_trials: null      # labelled trials of other speakers, for calibration
  on_bad_audio: fail    # or skip: the results then list what was left out

embeddings:
  network:
    # A preset (resnet34, campplus, eres2net, titanet), hf://OWNER/REPO[@REVISION]/FILE, or an
    # .onnx file.
    network: resnet34
    vad: speech         # or none: embed whole files, including their silence

transforms:
  # Strong shrinkage, because the network was trained on far more speakers than your corpus has.
  wccn: {shrinkage: 0.8, centre: false}

tables:
  systems:
    - {transform: none, scorer: cosine}
    - recommended

recommended:
  - {transform: wccn, scorer: cosine}

costs: [sre08, voxceleb]
seed: 0
results_directory: results/pretrained   # beside the other recipes' results, with one work/
