"""Write a corpus whose recordings each join several recordings of one speaker and session.

    python benchmarks/papers_join.py CORPUS OUTPUT_DIRECTORY COUNT

CORPUS holds utterances.csv, with a `session` column. A session's recordings are divided into groups
of at least COUNT, or one group if there are fewer. The trials are all pairs of the set `eval`,
except a speaker's pairs within one session.
"""

import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile


def write_joined_corpus(corpus: Path, output_directory: Path, count: int) -> None:
    """Write FLAC files, utterances.csv and trials.txt to `output_directory`."""
    (output_directory / "audio").mkdir(parents=True, exist_ok=True)
    table = pd.read_csv(corpus / "utterances.csv", dtype=str, na_filter=False)
    rows = []
    for (speaker, session), group in table.sort_values("utterance").groupby(["speaker", "session"]):
        parts = np.array_split(group["path"].to_numpy(), max(1, len(group) // count))
        for index, paths in enumerate(parts):
            name = f"{speaker}-{session}-{index}"
            path = f"audio/{name}.flac"
            signals, rates = zip(*(soundfile.read(corpus / part) for part in paths))
            [rate] = set(rates)
            soundfile.write(output_directory / path, np.concatenate(signals).clip(-1, 1), rate)
            rows.append(group.iloc[0].to_dict() | {"utterance": name, "path": path})
    joined = pd.DataFrame(rows)
    joined.to_csv(output_directory / "utterances.csv", index=False)
    with (output_directory / "trials.txt").open("w") as file:
        for enrolment, test in combinations(joined[joined["set"] == "eval"].itertuples(), 2):
            if enrolment.speaker != test.speaker:
                print(enrolment.utterance, test.utterance, "nontarget", file=file)
            elif enrolment.session != test.session:
                print(enrolment.utterance, test.utterance, "target", file=file)


if __name__ == "__main__":
    write_joined_corpus(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
