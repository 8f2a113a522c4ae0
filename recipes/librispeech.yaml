# `ivecta init --recipe librispeech` adds this to the default recipe and points `data` at
# corpora/librispeech. The first run downloads about 1 GB (CC BY 4.0), trains on dev-clean and
# dev-other, and evaluates on test-clean with target trials across chapters.
librispeech:
  url: https://www.openslr.org/resources/12   # or a mirror; the archives' SHA-256 is checked
