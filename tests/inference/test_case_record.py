"""The case file, the case record, and the strength of evidence that `compare` prints."""

import hashlib
import html
import json
import re
import shlex
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import yaml
from typer.testing import CliRunner

from helpers import get_clip_path, write_small_network
from ivecta import System
from ivecta.cli import app
from ivecta.errors import InputError
from ivecta.inference.case_file import read_case
from ivecta.inference.evidence import describe_evidence
from ivecta.inference.verdicts import Verdict
from validation_helpers import list_utterances, write_all_pairs

CASE = {
    "case_number": "2027-0142",
    "examiner": "A. <b>Examiner</b>",
    "exhibits": [
        {"file": "known.wav", "label": "AB/1", "description": "An interview"},
        {"file": "questioned.wav", "label": "CD/2"},
        {"file": "unused.wav", "label": "EF/3"},
    ],
    "propositions": {"same_speaker": "Smith spoke.", "different_speaker": "Another man spoke."},
    "relevant_population": "Adult men of the region",
    "verbal_scale": "enfsi",
}


def run_cli(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def read_text(path):
    """Return the visible text of the page at `path`, without its figures and on one line."""
    page = re.sub(r"(?s)<(svg|style).*?</\1>", "", Path(path).read_text())
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def compute_sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def write_case(**changes):
    Path("case.yaml").write_text(yaml.safe_dump(CASE | changes))
    return "case.yaml"


@pytest.fixture(scope="module")
def laboratory(corpus, tmp_path_factory):
    """A directory with a network, its calibration `lab.h5`, and a validation of that."""
    directory = tmp_path_factory.mktemp("confidential")
    network = System.load(write_small_network(directory / "tiny-net.onnx"))
    trials_path = write_all_pairs(directory / "calibration.txt", list_utterances(range(19)))
    system = network.calibrate(trials_path, corpus / "audio", directory / "lab.h5")
    system.validate(corpus / "trials.txt", corpus / "audio", directory / "validation")
    return directory


@pytest.fixture
def system(laboratory, corpus, tmp_path, monkeypatch):
    """The calibrated system, with the working directory set to one that has two exhibits."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(get_clip_path(corpus, "voice020-0"), "known.wav")
    shutil.copy(get_clip_path(corpus, "voice020-1"), "questioned.wav")
    shutil.copytree(laboratory / "validation", "validation")
    return System.load(shutil.copy(laboratory / "lab.h5", "lab.h5"))


def test_record_has_the_case_the_network_and_the_validation(system, laboratory, corpus):
    exhibits = [CASE["exhibits"][0] | {"sha256": compute_sha256("known.wav").upper()}]
    case_path = write_case(validation="validation", exhibits=exhibits + CASE["exhibits"][1:])
    verdict = system.compare("known.wav", "questioned.wav", record="case.html", case=case_path)
    text = read_text("case.html")
    summary = json.loads(Path("validation/validation.json").read_text())
    low, high = summary["ratios"]["cllr_interval"]
    assert low < summary["ratios"]["cllr"] < high
    for expected in (
        *(CASE[key] for key in ("case_number", "examiner", "relevant_population")),
        *CASE["propositions"].values(),
        "AB/1: An interview",
        "from 1,000,000, extremely strong support",
        f"ratio is {verdict.log10_lr:.2f}",
        f"tiny-net.onnx, with SHA-256 {compute_sha256(laboratory / 'tiny-net.onnx')}",
        compute_sha256(corpus / "trials.txt"),
        f"95% interval {low:.2f} to {high:.2f}",
        "Only 12 speakers",
    ):
        assert expected in text
    assert text.count(" inside") == 3
    assert not re.search("EF/3|OUTSIDE|confidential|accept|reject|No validation", text)


def test_terms_add_up_to_the_ratio(system):
    verdict = system.compare("known.wav", "questioned.wav", record="case.html")
    table = Path("case.html").read_text().partition('class="terms"')[2].partition("</table>")[0]
    rows = [re.findall(r"<td[^>]*>(.*?)</td>", row) for row in table.split("<tr>")[2:]]
    inputs, weights, contributions = np.array([row[1:] for row in rows[:-2]], float).T
    np.testing.assert_allclose(inputs * weights, contributions, atol=0.02)
    assert contributions.sum() == pytest.approx(float(rows[-2][-1]), abs=0.01)
    assert float(rows[-1][-1]) == pytest.approx(verdict.log10_lr, abs=1e-3)


def test_record_states_that_there_is_no_validation_or_case_file(system):
    system.compare("known.wav", "questioned.wav", record="plain.html")
    system.compare("known.wav", "questioned.wav", record="case.html", case=CASE)
    assert "without a case file" in read_text("plain.html")
    for path in ("plain.html", "case.html"):
        assert "No validation on other speakers is cited" in read_text(path)


def test_record_flags_durations_and_ratios_outside_the_validated_range(system):
    summary = json.loads(Path("validation/validation.json").read_text())
    summary["ratios"]["ranges"] |= {"questioned_seconds": [30, 60], "log10_lr": [8, 9]}
    Path("validation/validation.json").write_text(json.dumps(summary))
    case = CASE | {"validation": Path("validation/validation.json")}
    system.compare("known.wav", "questioned.wav", record="case.html", case=case)
    text = read_text("case.html")
    assert "Outside the validated range: questioned speech; log10 ratio." in text
    assert "30.0 s to 60.0 s OUTSIDE" in text


def test_uncalibrated_network_has_a_record_without_a_ratio(system, laboratory, corpus):
    network = System.load(laboratory / "tiny-net.onnx")
    trials_path = write_all_pairs(Path("trials.txt"), list_utterances(range(3)))
    network.validate(trials_path, corpus / "audio", "bare")
    case = CASE | {"validation": "bare"}
    network.compare("known.wav", "questioned.wav", record="case.html", case=case)
    text = read_text("case.html")
    assert "No likelihood ratio is given" in text
    assert "The validation gave no likelihood ratios" in text
    assert "log10 contribution" not in text


def test_record_warns_of_an_exhibit_among_the_calibration_recordings(system, corpus):
    system.compare(get_clip_path(corpus, "voice000-0"), "questioned.wav", record="case.html")
    assert "Known recording: the system was trained or calibrated" in read_text("case.html")


def test_record_hashes_the_whole_exhibit_and_repeats_its_turns(system):
    turn_lines = [
        f"SPEAKER known 1 {start} {duration} <NA> <NA> suspect <NA> <NA>\n"
        for start, duration in ((0.1, 1.2), (1.5, 1.0))
    ]
    Path("known.rttm").write_text("".join(turn_lines))
    arguments = ("lab.h5", "known.wav#speaker=suspect", "questioned.wav", "--turns", "known.rttm")
    expected = run_cli("compare", *arguments, "--json", "--record", "case.html")
    text = read_text("case.html")
    assert compute_sha256("known.wav") in text
    assert f"speaker suspect in known.rttm (SHA-256 {compute_sha256('known.rttm')})" in text
    assert "0.10 s to 1.30 s, 1.50 s to 2.50 s" in text
    assert text.count("The parts of the whole file") == 1
    command = shlex.split(text[text.index("ivecta compare") :])
    assert run_cli(*command[1:], "--json") == expected


def test_record_lists_each_voice_and_repeats_the_speaker_count(system, corpus):
    names = ("voice020-1", "voice025-0", "voice020-2", "voice025-1")
    parts = [soundfile.read(get_clip_path(corpus, name)) for name in names]
    soundfile.write("questioned.wav", np.concatenate([part[0] for part in parts]), parts[0][1])
    case = CASE | {"validation": "validation"}
    verdict = system.compare(
        "known.wav", "questioned.wav", record="case.html", case=case, speakers=2
    )
    text = read_text("case.html")
    assert len(verdict.speakers) == 2
    for voice in verdict.speakers:
        assert f"{voice.speech_seconds:.1f} s {voice.score:.4f}" in text
        assert f"questioned speech of voice {voice.label}" in text
        if voice.log10_lr is not None:
            assert re.search(
                rf"Voice {voice.label} term .*? {re.escape(f'{voice.log10_lr:+.3f}')}", text
            )
    assert "--speakers 2" in text


def test_compare_prints_strength_and_only_verify_prints_a_decision(system):
    arguments = ("compare", "lab.h5", "known.wav", "questioned.wav")
    output = run_cli(*arguments, "--case", write_case())
    assert "times as likely" in output
    assert "verbal scale" in output
    assert not re.search("accept|reject|decision", output)
    assert isinstance(json.loads(run_cli(*arguments, "--json"))["accept"], bool)
    system.enrol("gallery.h5", "a", "known.wav")
    assert re.search("accept|reject", run_cli("verify", "lab.h5", "gallery.h5", "a", arguments[-1]))


@pytest.mark.parametrize(
    ("ratio", "expected"),
    [
        (1.01, "favours neither"),
        (1.5, "1.5 times as likely if the known .* below the verbal scale's first step"),
        (6, "6.0 times as likely if the known .* is weak support for the same-speaker"),
        (9, "9.0 times as likely .* supports more only if both speakers"),
        (1 / 250, "250 times as likely if the questioned .* strong support for the different-"),
    ],
)
def test_evidence_is_worded_in_the_direction_of_the_ratio(system, ratio, expected):
    verdict = Verdict("known", 0.0, np.log10(ratio), False, 1.0, None)
    assert re.search(expected, " ".join(describe_evidence(verdict, system.model, read_case(CASE))))
    withheld = replace(verdict, log10_lr=None, withheld="Too short.")
    assert describe_evidence(withheld, system.model) == ["No likelihood ratio is given. Too short."]


@pytest.mark.parametrize("case_number", ["0012", "2027-14-02", "12:30", "no", "1.10"])
def test_case_file_keeps_values_verbatim(tmp_path, case_number):
    others = {key: value for key, value in CASE.items() if key != "case_number"}
    others["verbal_scale"] = {"1e3": "strong support", 1: "limited support"}
    (tmp_path / "case.yaml").write_text(f"case_number: {case_number}\n{yaml.safe_dump(others)}")
    details = read_case(tmp_path / "case.yaml").details
    assert details.case_number == case_number
    assert list(details.verbal_scale) == [1, 1000]


def test_validation_path_is_relative_to_the_case_file(system, tmp_path):
    case_path = tmp_path / write_case(validation="validation")
    with chdir(tmp_path / "validation"):
        assert read_case(case_path).validation.speakers == 12


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"examinar": "x"}, "examinar is not a setting.*examiner"),
        ({"examiner": " "}, "examiner: the value is empty"),
        ({"examiner": ["a"]}, "examiner is .* must be a valid string"),
        ({"propositions": {"same_speaker": "x"}}, "propositions.different_speaker is missing"),
        ({"exhibits": []}, "at least one entry"),
        ({"exhibits": CASE["exhibits"][:1]}, "no entry for questioned.wav"),
        ({"exhibits": [dict(item) for item in 2 * CASE["exhibits"]]}, "2 entries for known.wav"),
        ({"exhibits": [{"file": "known.wav", "label": "A", "sha256": "ab"}]}, "the SHA-256 ab"),
        ({"verbal_scale": "nfi"}, "expected `enfsi`"),
        ({"verbal_scale": {"1,000": "strong"}}, "ratios of at least 1.*'1,000'"),
        ({"verbal_scale": {0.5: "weak"}}, "ratios of at least 1"),
        ({"verbal_scale": {"10": "a", "1e1": "b"}}, "given twice"),
        ({"verbal_scale": {10: ""}}, "expected a phrase"),
        ({"validation": "absent.json"}, "absent.json: cannot be read"),
        ({"validation": "validation/metrics.tsv"}, "expected the validation.json"),
    ],
)
def test_invalid_case_is_refused_before_a_record_is_written(system, changes, expected):
    with pytest.raises(InputError, match=expected):
        system.compare("known.wav", "questioned.wav", record="out.html", case=write_case(**changes))
    assert not Path("out.html").exists()


def test_case_must_match_the_system_the_files_and_the_output(system, laboratory):
    pair = ("known.wav", "questioned.wav")
    case_path = write_case(validation="validation")
    with pytest.raises(InputError, match="validation of another system"):
        System.load(laboratory / "tiny-net.onnx").compare(*pair, case=case_path)
    for record_path in (case_path, "validation/validation.json"):
        with pytest.raises(InputError, match="inputs"):
            system.compare(*pair, record=record_path, case=case_path)
    shutil.copy("questioned.wav", "validation/known.wav")
    with pytest.raises(InputError, match="AB/1 matches both"):
        system.compare("known.wav", "validation/known.wav", case=case_path)
    with pytest.raises(InputError, match="expected a path or a mapping, got int"):
        system.compare(*pair, case=3)
    Path(case_path).write_text("- a list")
    with pytest.raises(InputError, match="case_number"):
        system.compare(*pair, case=case_path)
