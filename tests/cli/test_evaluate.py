"""`ivecta evaluate` on the score files and keys that other tools write."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from ivecta.cli import app
from ivecta.corpus.tables.trials import check_self_trials, read_trials
from ivecta.errors import InputError
from ivecta.metrics import cllr
from ivecta.reporting.score_files import evaluate_file

pytestmark = pytest.mark.filterwarnings("error")
# One target in four lies below one non-target in four. The predictions would give an EER of 0.
TRIALS = [
    ("a1", "a2", 0.9, 1), ("b1", "b2", 0.8, 1), ("c1", "c2", 0.7, 1), ("d1", "d2", 0.35, 1),
    ("a1", "b2", 0.6, 0), ("b1", "a2", 0.3, 0), ("c1", "d2", 0.2, 0), ("d1", "c2", 0.1, 0),
]  # fmt: skip


def format_trials(template, header=None):
    lines = [header] if header else []
    for index, (enrol, test, score, label) in enumerate(TRIALS):
        line = template.format(
            index=index,
            enrol=enrol,
            test=test,
            enrol_spk=enrol[0],
            test_spk=test[0],
            score=score,
            prediction=int(score > 0.5),
            digit=label,
            word="target" if label else "nontarget",
            biometric="genuine" if label else "impostor",
            forensic="ss" if label else "ds",
        )
        lines.append(line)
    return "".join(f"{line}\n" for line in lines)


@pytest.fixture
def evaluate(tmp_path):
    def evaluate_text(scores, key=None, log_base=None):
        (tmp_path / "scores").write_text(scores)
        (tmp_path / "key").write_text(key or "")
        return evaluate_file(tmp_path / "scores", tmp_path / "key" if key else None, log_base)

    return evaluate_text


@pytest.mark.parametrize(
    "key", [None, format_trials("{enrol} {test} {word}")], ids=["alone", "with a key"]
)
@pytest.mark.parametrize(
    ("header", "template", "has_ids"),
    [
        (",file1,file2,score,label", "{index},{enrol},{test},{score},{digit}", True),
        ('"","x","y","score","label"', '"{index}","{enrol}","{test}",{score},{digit}', True),
        (",Unnamed: 0,x,y,score,label", "{index},{index},{enrol},{test},{score},{digit}", True),
        ("file1,file2,score,prediction,label", "{enrol},{test},{score},{prediction},{digit}", True),
        (
            "spk1,spk2,wav_a,wav_b,label,Similarity",
            "{enrol_spk},{test_spk},{enrol},{test},{digit},{score}",
            True,
        ),
        (
            "label,test_wav,enroll_wav,seconds,score",
            "{digit},{test},{enrol},1.{index},{score}",
            True,
        ),
        (
            "model,utt1,utt2,pred,score,target",
            "x,{enrol},{test},{prediction},{score},{digit}",
            True,
        ),
        ("x,y,plda,label", "{enrol},{test},{score},{digit}", True),
        ("x,y,score,pred,answer", "{enrol},{test},{score},{prediction},{digit}", True),
        (None, "{index},{enrol},{test},{score},{digit}", True),
        (None, "{enrol} {test} {score} {biometric}", True),
        (None, "{enrol} {test} bonafide {word} {score}", True),
        (None, "{enrol} {test} alaw tx bonafide {word} notrim eval {score}", True),
        (
            "audio1,audio2,spk1,spk2,label,score",
            "{enrol},{test},{enrol_spk},{test_spk},{forensic},{score}",
            True,
        ),
        (None, "{enrol},{test},{enrol_spk},{test_spk},{forensic},{score}", True),
        ("label,score", "{digit},{score}", False),
        (",label,score", "{index},{biometric},{score}", False),
        ("y_true;y_score", "{digit},00;{score}", False),
        (None, "{digit} {score}", False),
        (None, "bonafide {word} {score}", False),
    ],
)
def test_columns_are_detected(evaluate, header, template, has_ids, key):
    metrics, _ = evaluate(format_trials(template, header), key)
    assert (metrics["eer"], metrics["targets"], metrics["nontargets"]) == (25, 4, 4)
    np.testing.assert_equal(metrics["speakers"], 4 if has_ids else np.nan)


@pytest.mark.parametrize(
    ("header", "template", "message"),
    [
        (
            "file1,file2,score,prediction",
            "{enrol},{test},{score},{prediction}",
            "there are no labels",
        ),
        (
            "x,y,score,u,v",
            "{enrol},{test},{score},{prediction},{digit}",
            "more than one column could be the label",
        ),
        (
            None,
            "{enrol} {test} {score} {prediction} {digit}",
            "more than one column could be the label",
        ),
        (
            "x,y,cos,plda,label",
            "{enrol},{test},{score},{score},{digit}",
            "cannot tell which column is the score",
        ),
        (None, "{enrol} {test} {score} 1{score} {word}", "cannot tell which column is the score"),
        (None, "{score}", "neither two ids nor a label"),
    ],
)
def test_ambiguous_columns_raise(evaluate, header, template, message):
    with pytest.raises(InputError, match=message):
        evaluate(format_trials(template, header))


@pytest.mark.parametrize(
    ("scores", "header", "key"),
    [
        ("{enrol} {test} {score}", ",file1,file2,label", "{index},{enrol},{test},{digit}"),
        ("{enrol} {test} {score}", "wav1,wav2,target", "{enrol},{test},{digit}"),
        (
            "{enrol} {test} {score}",
            "enrol,test,decision,answer",
            "{enrol},{test},{prediction},{digit}",
        ),
        ("1 {enrol}{test} {score}", "enrol test label", "1 {enrol}{test} {digit}"),
        ("1 {enrol}{test} {score} {digit}", None, "1 {enrol}{test} {word}"),
        ("{index} 1{index} {score}", None, "{index} 1{index} {word}"),
        ("{enrol} {test} {score}", "id,test,label", "{enrol},{test},{digit}"),
        ("{enrol} {test} {score}", "id,target,test,answer", "{index},{enrol},{test},{digit}"),
        ("{enrol} {test} {score}", None, "{index},{enrol},{test},{biometric}"),
        ("{enrol} {test} {score}", None, "{digit} {enrol}.wav {test}.wav"),
        ("{enrol}.flac {test}.npy {score}", None, "{digit} {enrol}.wav {test}"),
        (
            "/data/{enrol_spk}/{enrol}.wav /data/{test_spk}/{test}.wav {score}",
            None,
            "{digit} {enrol_spk}/{enrol}.wav {test_spk}/{test}.wav",
        ),
        (
            "{enrol} {test} {score}",
            "modelid\tsegmentid\tside\ttargettype",
            "{enrol}\t{test}.sph\ta\t{word}",
        ),
        (
            "{enrol} {test}:b {score}",
            "model_id,segment_id,channel,trial_type,c1",
            "{enrol},{test},b,{word},Y",
        ),
        ("{enrol} {test} B {score}", None, "{enrol},{test},b,{word},Y,N"),
    ],
)
def test_key_formats_are_joined_to_scores(evaluate, scores, header, key):
    assert evaluate(format_trials(scores), format_trials(key, header))[0]["eer"] == 25


@pytest.mark.parametrize(
    ("bona_fide", "spoof", "key"),
    [
        (
            "{enrol} {test} {score}",
            "a1 u{index} {score}",
            ("{enrol} {test} bonafide {word}", "a1 u{index} A01 spoof"),
        ),
        (
            "{enrol} {test} {score}",
            "a1 u{index} {score}",
            ("{enrol} {test} bonafide {word}", "a1 u{index} spoof spoof"),
        ),
        (
            "bonafide {word} {score}",
            "A01 spoof {score}",
            ("{enrol} {test} bonafide {word}", "a1 u{index} A01 spoof"),
        ),
        ("bonafide {word} {score}", "A01 spoof {score}", None),
        ("{enrol} {test} {score} {word}", "a1 u{index} {score} spoof", None),
    ],
)
def test_spoofs_have_separate_metrics(evaluate, bona_fide, spoof, key):
    def format_with_spoofs(bona_fide, spoof):
        scores = enumerate([0.95, 0.85, 0.65, 0.05])
        return format_trials(bona_fide) + "".join(
            spoof.format(index=index, score=score) + "\n" for index, score in scores
        )

    metrics, _ = evaluate(format_with_spoofs(bona_fide, spoof), key and format_with_spoofs(*key))
    spoof_metrics = {name: metrics.pop(name) for name in ("spoofs", "spoof_eer", "spoofs_accepted")}
    assert spoof_metrics == {"spoofs": 4, "spoof_eer": 50, "spoofs_accepted": 75}
    # The best threshold accepts every target, one non-target and three spoofs.
    assert metrics.pop("min_a_dcf") == pytest.approx((0.095 * 1 / 4 + 0.5 * 3 / 4) / 0.595)
    np.testing.assert_equal(
        metrics, evaluate(format_trials(bona_fide), key and format_trials(key[0]))[0]
    )


def invoke_with_costs(tmp_path, *costs, options=()):
    (tmp_path / "scores").write_text(format_trials("{enrol} {test} {score} {word}"))
    cost_options = [f"--cost={cost}" for cost in costs]
    return CliRunner().invoke(app, ["evaluate", str(tmp_path / "scores"), *cost_options, *options])


def test_custom_costs_are_reported_beside_the_presets(tmp_path):
    costs = [
        "name=low, miss=2, false_alarm=1.5, prior=0.5",
        "prior=0.01,miss=10,false_alarm=1,name=old",
    ]
    metrics = json.loads(invoke_with_costs(tmp_path, *costs, options=["--json"]).stdout)
    # The best threshold accepts one non-target in four. That of Bayes accepts every trial.
    assert metrics["unnormalised_min_dcf_low"] == pytest.approx(0.75 / 4)
    assert (metrics["min_dcf_low"], metrics["act_dcf_low"]) == pytest.approx((1 / 4, 1))
    for column in ("min_dcf_{}", "min_dcf_{}_high", "act_dcf_{}"):
        assert metrics[column.format("old")] == metrics[column.format("sre08")]
    assert "  min_dcf_low " in invoke_with_costs(tmp_path, *costs).stdout


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        ("bank", "Write each key once"),
        ("name=a,miss=1,miss=2,false_alarm=1,prior=0.5", "Write each key once"),
        ("name=a,miss=1,false_alarm=1,prior=5", "prior is '5', but must be less than 1"),
        ("name=a,miss=nan,false_alarm=1,prior=0.5", "miss is 'nan'"),
        ("name=sre08_low,miss=1,false_alarm=1,prior=0.5", "holds the interval of sre08"),
    ],
)
def test_invalid_cost_is_rejected(tmp_path, cost, message):
    assert message in str(invoke_with_costs(tmp_path, cost).exception)


def test_asvspoof5_tables_are_read(evaluate):
    scores = format_trials(
        "{enrol}\t{test}\t1.{index}\t-\t{score}", "spk\tfilename\tcm-score\tasv-score\tsasv-score"
    )
    key = format_trials("{enrol}\t{test}\tbonafide\t{word}", "spk\tfilename\tcm-label\tasv-label")
    metrics, warnings = evaluate(scores, key)
    assert metrics["eer"] == 25
    assert "the column sasv_score" in warnings[0]


def test_infinite_ratios_are_ranked_and_enter_cllr(evaluate, tmp_path):
    text = (
        format_trials("{enrol} {test} {score} {word}")
        .replace("0.9", "inf")
        .replace("0.1", "-Infinity")
    )
    metrics, _ = evaluate(text)
    expected_cllr = np.log2(1 + np.exp([-0.8, -0.7, -0.35, 0.6, 0.3, 0.2])).sum() / 8
    assert (metrics["eer"], metrics["cllr"]) == (25, pytest.approx(expected_cllr))
    (tmp_path / "scores").write_text(text.replace("0.6", "Inf"))
    result = CliRunner().invoke(app, ["evaluate", str(tmp_path / "scores"), "--json"])
    assert [json.loads(result.stdout)[name] for name in ("eer", "cllr")] == [25, None]
    assert "Cllr is infinite" in result.stderr


def test_distances_give_a_warning(evaluate):
    for template in ("{enrol} {test} -{score} {word}", "-{score} {word}"):
        metrics, warnings = evaluate(format_trials(template))
        assert metrics["eer"] == 75
        assert "look like distances" in warnings[0]
        assert warnings[0].endswith("would be 25%")
    assert "distances" not in str(evaluate(format_trials("{enrol} {test} {score} {word}"))[1])


def test_sre21_costs_average_two_priors(evaluate):
    metrics, _ = evaluate("2 1\n3.5 1\n4 0\n" + "-1 0\n" * 199)
    assert metrics["min_dcf_sre21"] == pytest.approx((99 / 200 + 19 / 200) / 2)
    assert metrics["act_dcf_sre21"] == pytest.approx((1 + 0.5 + 19 / 200) / 2)


def test_self_trials_warn_below_the_limit_and_raise_above(evaluate, tmp_path):
    rows = "".join(
        f"a{index} b{index} 2.5 target\na{index} c{index} 0.5 nontarget\n" for index in range(198)
    )
    metrics, warnings = evaluate(rows + "x x 9 target\ny y.wav 9 target\n")
    assert metrics["targets"] == 200
    assert "line 397" in warnings[0]
    assert "2 of 200 target trials" in warnings[0]
    with pytest.raises(InputError, match="3 of 201 target trials, and the limit is 1%"):
        evaluate(rows + "x x 9 target\ny y 9 target\nz z 9 target\n")
    (tmp_path / "key").write_text("m5 m5 target\nm6 m6 nontarget\nm7 m7 nontarget\n")
    separate_id_trials = read_trials(tmp_path / "key")
    assert check_self_trials(separate_id_trials) == []
    with pytest.raises(InputError, match="1 of 1"):
        check_self_trials(separate_id_trials, np.array([True, False, False]))


def compute_expected_cllr(log_factor):
    _, _, scores, labels = zip(*TRIALS)
    return pytest.approx(cllr(log_factor * np.array(scores), np.array(labels, bool)))


@pytest.mark.parametrize(
    ("column", "option", "base"),
    [
        ("log10_lr", None, 10),
        ("log10_lr", "10", 10),
        ("Log10(LR)", None, 10),
        ("log10LR", None, 10),
        ("LLR (base 10)", None, 10),
        ("llr10", None, 10),
        ("calibrated_log10_lr", None, 10),
        ("log2_lr", None, 2),
        ("ln_lr", None, np.e),
        ("LLR", None, np.e),
        ("LLR", "10", 10),
        ("plda_ln", "10", 10),
        ("score", "e", np.e),
    ],
)
def test_log_base_comes_from_the_column_name_or_the_option(evaluate, column, option, base):
    scores = format_trials("{enrol},{test},{score},{word}", f"enrol,test,{column},label")
    metrics, _ = evaluate(scores, log_base=option)
    assert metrics["cllr"] == compute_expected_cllr(np.log(base))


@pytest.mark.parametrize(("column", "option"), [("log10_lr", "e"), ("ln_lr", "10"), ("LR", "10")])
def test_option_that_contradicts_the_column_name_raises(evaluate, column, option):
    with pytest.raises(InputError, match=f"--log-base is {option}, but the column"):
        evaluate(format_trials("{score},{word}", f"{column},label"), log_base=option)


def test_linear_ratios_are_converted_to_logs(evaluate):
    metrics, _ = evaluate("LR,label\n3,ss\n0,ds\n1,ds\n")
    assert metrics["cllr"] == pytest.approx((np.log2(4 / 3) + 1 / 2) / 2)
    with pytest.raises(InputError, match="at least 0, got -1"):
        evaluate("LR,label\n3,ss\n-1,ds\n")


def test_log_base_option_replaces_the_warning(tmp_path):
    path = tmp_path / "scores"
    path.write_text(format_trials("{enrol} {test} {score} {word}"))
    result = CliRunner().invoke(app, ["evaluate", str(path), "--log-base", "10", "--json"])
    assert json.loads(result.stdout)["cllr"] == compute_expected_cllr(np.log(10))
    assert "log base" not in result.stderr
    result = CliRunner().invoke(app, ["evaluate", str(path)])
    assert "states no log base" in result.stderr
    assert "eer (%)" in result.stdout
