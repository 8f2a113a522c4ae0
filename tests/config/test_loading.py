"""Reading and validating configs, and expanding their rows into systems."""

import re

import pytest

from ivecta.config.evaluation_sections import FusedRow
from ivecta.config.grid import SystemSpec, build_grid
from ivecta.config.loading import parse_config, read_yaml
from ivecta.errors import InputError


def build_test_grid(**keys):
    raw_config = {"data": {}, "embeddings": {"x": {}, "y": {"vectors": "y.ark"}}} | keys
    return build_grid(parse_config(raw_config, "config.yaml"), "config.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2\n", "line 2: the key seed is given twice"),
        ("seed: \a", "special characters are not allowed"),
        ("- data", "expected keys such as `data:`"),
        ("data: " + "[" * 600 + "]" * 600, "nested too deeply"),
        ("data: &self [*self]", "limit of 100,000 values"),
    ],
    ids=["repeated key", "control character", "list", "deep nesting", "recursive alias"],
)
def test_invalid_yaml_is_rejected(tmp_path, text, message):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_yaml(tmp_path / "config.yaml")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pools": {"zzz": 1}}, "pools.zzz is not a setting. The keys here: impostors"),
        ({"pools": 3}, "pools is 3, but must be a section"),
        ({"costs": []}, "costs is [], but must be a list of at least one entry"),
        ({"tables": {"main": [{}]}}, "tables.main[1]: scorer is missing"),
        ({"costs": ["sre8"]}, "costs[1] is 'sre8', but must be 'sre08'"),
        ({"costs": [{"name": "x", "miss": 1, "prior": 0.1}]}, "costs[1].false_alarm is missing"),
        (
            {"costs": [{"name": "sre08", "miss": 1, "false_alarm": 1, "prior": 0.1}]},
            "costs: another cost has the name sre08",
        ),
        ({"embeddings": {"x": {"augment": True}}}, "embeddings.x.augment: write auto, none"),
        ({"transforms": {"none": {"kind": "lda"}}}, "transforms.none: this name is reserved"),
        ({"transforms": {"mine": {}}}, "there is no kind 'mine'"),
        ({"recommended": "best_on_dev"}, "needs data.dev_trials"),
        ({"tables": {"main": ["recommended"]}}, "tables name 0 systems"),
    ],
)
def test_invalid_config_names_the_key(keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        build_test_grid(**keys)


def test_rows_expand_to_every_combination_and_the_first_is_recommended():
    row = {"transform": "lda + length_norm", "scorer": ["cosine", "plda", "cosine"]}
    grid = build_test_grid(tables={"main": [row, "recommended"]})
    assert grid.tables["main"] == [
        "x.lda+length_norm.cosine.none",
        "x.lda+length_norm.plda.none",
        "y.lda+length_norm.cosine.none",
        "y.lda+length_norm.plda.none",
        "recommended",
    ]
    assert grid.recommended == {SystemSpec("x", "lda+length_norm", "cosine", "none"): 1.0}
    assert grid.ivector_names == ["x"]


def test_invalid_date_is_an_input_error_unless_read_as_text(tmp_path):
    path = tmp_path / "dates.yaml"
    path.write_text("date: 2027-14-02\nnumber: 0012\n")
    with pytest.raises(InputError, match="dates.yaml: month must be in"):
        read_yaml(path)
    assert read_yaml(path, as_text=True) == {"date": "2027-14-02", "number": "0012"}


@pytest.mark.parametrize("row", [{"scorer": "plda"}, {"external": "other", "weight": 2}])
def test_resolved_row_is_a_valid_row(row):
    resolved = FusedRow.model_validate(row)
    assert FusedRow.model_validate(resolved.model_dump()).model_dump() == resolved.model_dump()
