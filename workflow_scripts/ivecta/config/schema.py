"""The config's keys and defaults. `make docs` turns these descriptions into docs/settings.md."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    model_validator,
)

from ivecta.config.evaluation_sections import (
    Costs,
    ExternalScores,
    FusedRow,
    ReportColumn,
    Row,
    build_custom_costs,
)
from ivecta.config.results_directory import ResultsDirectory
from ivecta.config.sections import (
    CasefoldedName,
    Iterations,
    ListName,
    Name,
    OneOrMore,
    Section,
    Settings,
    TableName,
    UserPath,
    wrap_in_list,
    wrap_in_mapping,
)
from ivecta.corpus.layouts.directory_levels import DirectoryLayout
from ivecta.corpus.layouts.nist import NistLists
from ivecta.embedders.embedder import list_pretrained_kinds
from ivecta.frontend import Augmentation, FrontEnd
from ivecta.frontend.imported_features import KaldiFeatures
from ivecta.ivector import ExtractorTrainer
from ivecta.metrics import COSTS, Cost
from ivecta.utils.setting_types import Auto, Count


class Data(Section):
    """Where the speech and the trials are, and how to read them.

    Parameters
    ----------
    utterances
        A table, a Kaldi directory or a directory of speakers; a list of them; or one of those for
        each set, as `{train: PATH, eval: PATH}`.
    trials
        The trial list, or several by name, as `{clean: PATH, phone: PATH}`. Without it, trials are
        drawn. Without labels there are scores but no error rates.
    dev_trials
        Labelled trials of other speakers, for calibration, fusion and `best_on_dev`.
    enrolment
        A map from each model to its utterances: one for all lists, or one for each list by name.
        Without it, a trial's first id is an utterance.
    nist
        NIST's lists, instead of `trials` and `enrolment`.
    folder_layout
        How the paths in directories of speakers end. By default it is inferred from their names.
    channel
        Which channel to use of recordings that have several.
    turns
        RTTM, TextGrid or Audacity label files, or directories of them. An utterance in a file that
        they cover is then only the turns that are labelled with its `speaker`.
    multi_speaker
        With `tests`, each test recording is diarised, and a trial's score is its best voice's.
    on_bad_audio
        Whether to stop at, or skip, files that are damaged or silent and vectors that are
        missing or invalid.
    allow_commands
        Run the pipes of `wav.scp` that ivecta cannot decode itself, as shell commands.
    allow_speaker_overlap
        Let a speaker be in more than one of training, development and evaluation.
    """

    utterances: Annotated[
        dict[CasefoldedName, OneOrMore[UserPath]], BeforeValidator(wrap_in_mapping)
    ] = {}
    trials: Annotated[dict[ListName, UserPath], BeforeValidator(wrap_in_mapping)] = {}
    dev_trials: UserPath | None = None
    enrolment: Annotated[dict[ListName, UserPath], BeforeValidator(wrap_in_mapping)] = {}
    nist: NistLists | None = None
    folder_layout: DirectoryLayout | None = None
    channel: Literal["a", "b", "mix"] | None = None
    turns: Annotated[list[UserPath], BeforeValidator(wrap_in_list)] = []
    multi_speaker: Literal["none", "tests"] = "none"
    on_bad_audio: Literal["fail", "skip"] = "fail"
    allow_commands: bool = False
    allow_speaker_overlap: bool = False


class TrainOn(Section):
    """The sets of utterances that train each part.

    Parameters
    ----------
    ubm
        For the universal background model.
    extractor
        For the total variability matrix T.
    backend
        For transforms and PLDA. They need speaker labels.
    impostors
        For the negative examples of the SVMs.
    cohort
        For score norms. They may be unlabelled. With `[]`, no speaker is withheld from `impostors`.
    adapt
        Unlabelled speech like that of the trials, for `centre`, `coral` and `adapted_plda`.
    """

    ubm: OneOrMore[CasefoldedName] = ["train"]
    extractor: OneOrMore[CasefoldedName] = ["train"]
    backend: OneOrMore[CasefoldedName] = ["train"]
    impostors: OneOrMore[CasefoldedName] = ["train"]
    cohort: Annotated[list[CasefoldedName], BeforeValidator(wrap_in_list)] = ["train"]
    adapt: Annotated[list[CasefoldedName], BeforeValidator(wrap_in_list)] = []


class Ubm(Section):
    """The universal background model: a mixture of Gaussians over all speech.

    Parameters
    ----------
    components
        The number of Gaussians. The data must give 30 frames for each.
    iterations
        EM iterations, after splitting has grown the mixture to its full size.
    quick_alignment
        Where there is over a minute of speech, align only every second frame, and only with the
        nearest quarter of the Gaussians.
    """

    components: Annotated[int, Field(ge=1, le=8192)] | Auto = "auto"
    iterations: Iterations = 4
    quick_alignment: bool | Auto = "auto"


class TotalVariability(Section):
    """The matrix T, which turns statistics into i-vectors.

    Parameters
    ----------
    rank
        The dimension of an i-vector. It cannot exceed the number of training segments.
    iterations
        EM iterations, after initialisation by a randomised SVD.
    exact_iterations
        How many of the last iterations are exact. Earlier ones use a diagonal approximation, which
        is much faster. For a large model, `auto` solves the last one by conjugate gradients.
    update_variances
        Re-estimate the residual variances Σ along with T.
    minimum_divergence
        Rescale T after each iteration to fit the prior, so that EM converges sooner.
    frame_weight
        The weight of each frame relative to the prior. Above 1, short clips' i-vectors shrink less.
    """

    rank: Annotated[int, Field(ge=1, le=1000)] | Auto = "auto"
    iterations: Iterations = 6
    exact_iterations: Iterations | Literal["auto", "all"] = "auto"
    update_variances: bool = ExtractorTrainer.update_variances
    minimum_divergence: bool = ExtractorTrainer.minimum_divergence
    frame_weight: Annotated[float, Field(ge=0.01, le=100)] = ExtractorTrainer.frame_weight

    @property
    def trainer(self) -> ExtractorTrainer:
        """The estimator with these settings."""
        return ExtractorTrainer(
            update_variances=self.update_variances,
            minimum_divergence=self.minimum_divergence,
            frame_weight=self.frame_weight,
        )


def _parse_augmentation(value: Any) -> Any:
    if value == "auto":
        return {}
    if value == "none":
        return None
    if isinstance(value, str | bool):
        raise ValueError(f"write auto, none, or a section of `key: value` lines, not {value!r}")
    return value


def _parse_feats(value: Any) -> Any:
    return value if isinstance(value, dict) else {"scp": value}


class Embedding(Section):
    """One way to turn a recording into a vector: i-vectors, a network, or imported vectors.

    Parameters
    ----------
    features
        The front end of an i-vector embedding.
    feats
        Train i-vectors on Kaldi's features instead: a `feats.scp`, a Kaldi directory, a list of
        those, or a section.
    augment
        `auto` or a section adds augmented copies of the training speech, and `none` adds none.
    ubm
        Its universal background model.
    extractor
        Its total variability matrix.
    vectors
        Import vectors instead, from a file, a directory, a pattern or a list of those.
    ids
        For imported matrices, the files that name their rows.
    """

    features: FrontEnd = FrontEnd()
    feats: Annotated[KaldiFeatures | None, BeforeValidator(_parse_feats)] = None
    augment: Annotated[Augmentation | None, BeforeValidator(_parse_augmentation)] = None
    ubm: Ubm = Field(default_factory=Ubm)
    extractor: TotalVariability = Field(default_factory=TotalVariability)
    vectors: OneOrMore[UserPath] | None = None
    ids: OneOrMore[UserPath] | None = None
    # `build_grid` validates these settings.
    _pretrained: tuple[str, dict[str, Any]] | None = PrivateAttr(None)

    @model_validator(mode="wrap")
    @classmethod
    def _detect_pretrained_kind(cls, raw_section: Any, validate: Any) -> Embedding:
        if not isinstance(raw_section, dict):
            return validate(raw_section)
        # A pretrained embedder is selected by a key that has its kind's name.
        kinds = [kind for kind in list_pretrained_kinds() if kind in raw_section]
        if not kinds:
            return validate(raw_section)
        settings = dict(raw_section)
        embedding = validate({"augment": settings.pop("augment", None)})
        embedding._pretrained = (kinds[0], settings)
        return embedding

    @property
    def pretrained(self) -> tuple[str, dict[str, Any]] | None:
        """The kind and unvalidated settings of a pretrained embedder, or None for any other."""
        return self._pretrained

    @property
    def reads_audio(self) -> bool:
        """False for imported vectors and features."""
        return self.vectors is None and self.feats is None

    @model_validator(mode="after")
    def _check_single_source(self) -> Embedding:
        if self.feats and (self.augment or "features" in self.model_fields_set):
            raise ValueError("`feats` are not computed from audio: remove `features` and `augment`")
        if self.ids is not None and self.vectors is None:
            raise ValueError("`ids` names the rows of `vectors`: add that too")
        other_keys = sorted(self.model_fields_set - {"vectors", "ids"})
        if self.vectors is not None and other_keys:
            raise ValueError(
                f"imported vectors have no use for {other_keys[0]}: remove one of the two"
            )
        return self


class PoolLimits(Section):
    """Limits on the recordings that scorers and norms compare with. Larger sets are sampled.

    Parameters
    ----------
    impostors
        The maximum number of utterances that an SVM trains against.
    cohort
        The maximum number of utterances in a norm's cohort.
    degraded
        The maximum number of copies with simulated noise, reverberation and telephone channels that
        `as` and `am` add to their cohort.
    top
        How many of the cohort's highest scores `as` and `am` use for each side of a trial.
    """

    impostors: Annotated[int, Field(ge=2, le=20_000)] = 4000
    cohort: Annotated[int, Field(ge=4, le=20_000)] = 3000
    degraded: Annotated[int, Field(ge=0, le=20_000)] = 2000
    top: Annotated[int, Field(ge=2)] = 200


class Librispeech(Section):
    """The download of the `librispeech` recipe.

    Parameters
    ----------
    url
        OpenSLR, or a mirror.
    sha256
        Each archive's checksum.
    """

    url: str = "https://www.openslr.org/resources/12"
    sha256: dict[Literal["dev-clean", "dev-other", "test-clean"], str] = Field(
        min_length=3,
        default={
            "dev-clean": "76f87d090650617fca0cac8f88b9416e0ebf80350acb97b343a85fa903728ab3",
            "dev-other": "12661c48e8c3fe1de2c1caa4c3e135193bfb1811584f11f569dd12645aa84365",
            "test-clean": "39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23",
        },
    )


class Plugins(Section):
    """The part of a config that is validated before its plugins are loaded."""

    plugins: Annotated[list[UserPath], BeforeValidator(wrap_in_list)] = []


class Config(Plugins):
    """An experiment. Only `data` is required.

    Parameters
    ----------
    data
        The speech and the trials.
    train_on
        The sets that train each part.
    split_by
        A column, such as `gender`. Each value gets its own models and results. A trial across
        values is refused. `auto` is `gender`, unless no utterance has one.
    embeddings
        Any number, by name. Only those that a system uses are computed. Without this key the
        default recipe's apply, with its systems unless you name some.
    transforms
        Settings for a kind of transform, or a variant under a new name, as `lda50: {kind: lda, dim:
        50}`.
    scorers
        Settings and variants of scorers, in the same way.
    external_scores
        Score files of other toolkits' systems, by name. A row `{external: NAME}` uses one.
    tables
        Named lists of rows, each a table of results. By default PLDA on each embedding.
    recommended
        The system to export: rows, which are fused, or `best_on_dev`. By default the first system
        that is not external.
    pools
        The sizes of the cohort and the impostors.
    costs
        The detection costs to report: presets, or sections such as `{name: bank, miss: 1,
        false_alarm: 20, prior: 0.05}`. The first sets the threshold at which a verdict accepts.
    table_dcf
        Which form of minDCF the tables show.
    report_by
        Columns of the utterance table or the trial list whose values each get their own error
        rates, or sections such as `{column: snr, bins: [10, 20]}`. By default `gender`.
    calibration_prior
        The prior probability of a target trial when fitting the calibration. It is removed from the
        likelihood ratios.
    simulate_conditions
        Calibrate and test the exported system on degraded copies of the calibration trials too.
        Without this it withholds more ratios.
    sweep
        Settings by their dotted paths, each with a list of values to try. Every combination is run.
    shards
        The number of jobs that each set of utterances is split into.
    em_jobs
        The number of jobs that each EM iteration is split into.
    seed
        For augmentation, sampling, drawn trials and intervals.
    results_directory
        Where the results go, inside the project's directory. Configs that name different
        directories keep separate results and share `work/`.
    plugins
        Python files with custom components. They are run as code.
    librispeech
        Where to download that corpus from.
    """

    data: Data
    train_on: TrainOn = Field(default_factory=TrainOn)
    split_by: CasefoldedName | None = None
    embeddings: Annotated[dict[Name, Embedding], Field(min_length=1)]
    transforms: dict[Name, Settings] = {}
    scorers: dict[Name, Settings] = {}
    external_scores: dict[Name, ExternalScores] = {}
    tables: dict[TableName, OneOrMore[Row | Literal["recommended"]]] = {}
    recommended: Literal["best_on_dev"] | OneOrMore[FusedRow] | None = None
    pools: PoolLimits = Field(default_factory=PoolLimits)
    costs: Costs = ["sre08", "sre10"]
    table_dcf: Literal["normalised", "unnormalised"] = "normalised"
    report_by: Annotated[list[ReportColumn], BeforeValidator(wrap_in_list)] | None = None
    calibration_prior: Annotated[float, Field(gt=0, lt=1)] = 0.5
    simulate_conditions: bool = True
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    shards: Annotated[int, Field(ge=1, le=4096)] | Auto = "auto"
    em_jobs: Count | Auto = "auto"
    seed: Annotated[int, Field(ge=0)] = 0
    results_directory: ResultsDirectory = "results"
    librispeech: Librispeech = Field(default_factory=Librispeech)

    def get_custom_costs(self) -> dict[str, Cost]:
        """Return the entries of `costs` that are not presets, by name."""
        return build_custom_costs(self.costs)

    def get_costs(self) -> dict[str, Cost]:
        """Return all entries of `costs` by name, in order."""
        available = COSTS | self.get_custom_costs()
        names = [entry if isinstance(entry, str) else entry.name for entry in self.costs]
        return {name: available[name] for name in names}

    def list_score_files(self) -> list[Path]:
        """Return the distinct existing files that `external_scores` names."""
        paths = [
            path
            for source in self.external_scores.values()
            for path in (*source.scores.values(), source.dev_scores)
        ]
        return [path for path in dict.fromkeys(paths) if path and path.is_file()]
