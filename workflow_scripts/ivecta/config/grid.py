"""The systems that a config requests."""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, NamedTuple

from ivecta.config.components import (
    ComponentSpec,
    build_components,
    build_pretrained_embedders,
    format_hint,
)
from ivecta.config.evaluation_sections import Row
from ivecta.config.schema import Config
from ivecta.errors import ErrorCollector, InputError
from ivecta.scoring import NORMS, get_scorer_kinds
from ivecta.transforms import TRANSFORMS

RECOMMENDED = "recommended"
MAX_SYSTEMS = 2000
MAX_TABLE_ROWS = 20_000


class SystemSpec(NamedTuple):
    """One system, by its components' names. `transform` is "none", or names joined by "+"."""

    embedding: str
    transform: str
    scorer: str
    norm: str

    @property
    def name(self) -> str:
        """The system's name in tables and file names."""
        return ".".join(self)

    @property
    def steps(self) -> list[str]:
        """The names of the transforms, in order."""
        return _split_chain(self.transform)


@dataclass(frozen=True)
class Grid:
    """All systems of a config, and their components.

    Attributes
    ----------
    systems
        Every system that ivecta computes, by name.
    external
        The names of the external score files that some row uses.
    tables
        The names of the systems in each result table.
    recommended
        The subsystems of the recommended system that ivecta computes, with their fusion weights.
    recommended_external
        The same for its external subsystems, by name.
    transforms, scorers
        Every available transform and scorer, by name.
    pretrained_embedders
        The embedders that need no training, by embedding name.
    ivector_names
        The names of the i-vector embeddings.
    selects_on_dev
        Whether `recommended` holds only candidates, of which the development trials select one.
    """

    systems: dict[str, SystemSpec]
    external: list[str]
    tables: dict[str, list[str]]
    recommended: dict[SystemSpec, float]
    recommended_external: dict[str, float]
    transforms: dict[str, ComponentSpec]
    scorers: dict[str, ComponentSpec]
    pretrained_embedders: dict[str, ComponentSpec]
    ivector_names: list[str]
    selects_on_dev: bool

    @property
    def embeddings(self) -> list[str]:
        """The names of the embeddings that some system uses."""
        return list(dict.fromkeys(system.embedding for system in self.systems.values()))

    @property
    def recommended_names(self) -> list[str]:
        """The names of all subsystems of the recommended system, the external ones last."""
        return [*(spec.name for spec in self.recommended), *self.recommended_external]

    def needs_adaptation_data(self, system: SystemSpec) -> bool:
        """Return whether a transform or the scorer of `system` needs adaptation data."""
        transform_classes = [TRANSFORMS[self.transforms[step].kind] for step in system.steps]
        component_classes = [*transform_classes, self._get_scorer_class(system.scorer)]
        return any(component_class.adapts for component_class in component_classes)

    def get_training_role(self, scorer: str) -> str | None:
        """Return the `train_on` key of the data that a scorer is fitted to, or None."""
        return self._get_scorer_class(scorer).trains_on

    def _get_scorer_class(self, scorer: str) -> Any:
        return get_scorer_kinds()[self.scorers[scorer].kind][0]


class _RowExpander:
    """Expands a config's rows into systems, and checks their names and their total number."""

    def __init__(self, config: Config, location: str, errors: ErrorCollector) -> None:
        self._location = location
        self._errors = errors
        self._valid_names = {
            "embedding": list(config.embeddings),
            "transform": [*TRANSFORMS, *config.transforms],
            "scorer": [*get_scorer_kinds(), *config.scorers],
            "norm": list(NORMS),
            "external score file": list(config.external_scores),
        }
        self._systems: set[SystemSpec] = set()
        self._row_count = 0

    def expand_row(self, row: Row, row_key: str) -> list[SystemSpec]:
        """Return the Cartesian product of a row's lists. `row_key` names it in error messages."""
        embeddings = list(dict.fromkeys(row.embedding or self._valid_names["embedding"]))
        chains = list(dict.fromkeys(chain.replace(" ", "") for chain in row.transform))
        scorers = list(dict.fromkeys(row.scorer))
        norms = list(dict.fromkeys(row.norm))
        # Count before expanding: the product of four short lists can have billions of entries.
        system_count = prod(map(len, (embeddings, chains, scorers, norms)))
        if system_count > MAX_SYSTEMS:
            raise InputError(
                f"{self._location}: {row_key} multiplies out to {system_count:,} systems, and the "
                f"limit is {MAX_SYSTEMS:,}. Shorten its lists."
            )
        transforms = [step for chain in chains for step in _split_chain(chain)]
        self._check_names("embedding", embeddings, row_key)
        self._check_names("transform", transforms, row_key)
        self._check_names("scorer", scorers, row_key)
        self._check_names("norm", norms, row_key)

        systems = [SystemSpec(*names) for names in product(embeddings, chains, scorers, norms)]
        self._systems.update(systems)
        self._row_count += system_count
        if len(self._systems) > MAX_SYSTEMS or self._row_count > MAX_TABLE_ROWS:
            raise InputError(
                f"{self._location}: up to {row_key}, tables name {len(self._systems):,} systems in "
                f"{self._row_count:,} rows. The limits are {MAX_SYSTEMS:,} and "
                f"{MAX_TABLE_ROWS:,}. Name fewer."
            )
        return systems

    def list_external(self, row: Row, row_key: str) -> list[str]:
        """Return the names of a row's external systems."""
        if not self._valid_names["external score file"]:
            raise InputError(
                f"{self._location}: {row_key} names external scores, but there is no section "
                f"external_scores. Add `external_scores: {{{row.external[0]}: {{scores: FILE}}}}`."
            )
        self._check_names("external score file", row.external, row_key)
        return row.external

    def _check_names(self, axis: str, names: list[str], row_key: str) -> None:
        valid_names = self._valid_names[axis]
        for name in dict.fromkeys(names):
            if name not in valid_names:
                hint = format_hint(name, valid_names)
                self._errors.add(f"{self._location}: {row_key}: there is no {axis} {name!r}.{hint}")


def build_grid(config: Config, location: str) -> Grid:
    """Return a config's systems, or raise InputError. `location` prefixes error messages."""
    errors = ErrorCollector()
    transform_classes = {kind: (transform,) for kind, transform in TRANSFORMS.items()}
    transforms = build_components(
        config.transforms, transform_classes, f"{location}: transforms", errors
    )
    scorers = build_components(config.scorers, get_scorer_kinds(), f"{location}: scorers", errors)
    selects_on_dev = config.recommended == "best_on_dev"
    if selects_on_dev and config.data.dev_trials is None:
        errors.add(f"{location}: recommended: best_on_dev needs data.dev_trials. Add them.")

    expander = _RowExpander(config, location, errors)
    systems, tables = _expand_tables(config, expander)
    external = [
        name for names in tables.values() for name in names if name in config.external_scores
    ]
    recommended, recommended_external = _expand_recommended(config, expander, systems, external)
    systems |= {system.name: system for system in recommended}
    external = list(dict.fromkeys([*external, *recommended_external]))
    if not (systems or external):
        errors.add(f"{location}: tables name 0 systems. Name 1 to {MAX_SYSTEMS:,}.")
    elif not (recommended or recommended_external):
        errors.add(
            f"{location}: recommended: best_on_dev has no system with development scores. Add "
            f"external_scores.{external[0]}.dev_scores."
        )
    _check_external_scores(config, list(recommended_external), location, errors)
    _check_table_names(list(tables), location, errors)

    pretrained_embedders = build_pretrained_embedders(config, location, errors)
    errors.raise_if_any()
    ivector_names = [
        name
        for name, embedding in config.embeddings.items()
        if not (embedding.vectors or embedding.pretrained)
    ]
    return Grid(
        systems=systems,
        external=external,
        tables=tables,
        recommended=recommended,
        recommended_external=recommended_external,
        transforms=transforms,
        scorers=scorers,
        pretrained_embedders=pretrained_embedders,
        ivector_names=ivector_names,
        selects_on_dev=selects_on_dev,
    )


def _split_chain(chain: str) -> list[str]:
    return [] if chain == "none" else chain.split("+")


def _expand_tables(
    config: Config, expander: _RowExpander
) -> tuple[dict[str, SystemSpec], dict[str, list[str]]]:
    """Return the tables' systems by name, and the system names of each table."""
    rows_by_table: dict[str, Any]
    if config.tables:
        rows_by_table = config.tables
    elif isinstance(config.recommended, list):
        rows_by_table = {"systems": [RECOMMENDED]}
    else:
        rows_by_table = {"systems": [Row(transform=["length_norm"], scorer=["plda"])]}
        rows_by_table["systems"] += [Row(external=[name]) for name in config.external_scores]
    systems: dict[str, SystemSpec] = {}
    names_by_table = {}
    for table_name, rows in rows_by_table.items():
        system_names = []
        for row_number, row in enumerate(rows, 1):
            if isinstance(row, str):
                system_names.append(RECOMMENDED)
                continue
            row_key = f"tables.{table_name}[{row_number}]"
            if row.external:
                system_names += expander.list_external(row, row_key)
                continue
            for system in expander.expand_row(row, row_key):
                systems[system.name] = system
                system_names.append(system.name)
        names_by_table[table_name] = list(dict.fromkeys(system_names))
    return systems, names_by_table


def _expand_recommended(
    config: Config, expander: _RowExpander, systems: dict[str, SystemSpec], external: list[str]
) -> tuple[dict[SystemSpec, float], dict[str, float]]:
    """Return the weights of the computed and the external subsystems, given the tables' systems."""
    if config.recommended == "best_on_dev":
        candidates = [name for name in external if config.external_scores[name].dev_scores]
        return dict.fromkeys(systems.values(), 1.0), dict.fromkeys(candidates, 1.0)
    if config.recommended is None and systems:
        return {next(iter(systems.values())): 1.0}, {}
    if config.recommended is None:
        return {}, dict.fromkeys(external[:1], 1.0)
    computed_weights: dict[SystemSpec, float] = {}
    external_weights: dict[str, float] = {}
    for row_number, row in enumerate(config.recommended, 1):
        row_key = f"recommended[{row_number}]"
        if row.external:
            external_weights |= dict.fromkeys(expander.list_external(row, row_key), row.weight)
        else:
            computed_weights |= dict.fromkeys(expander.expand_row(row, row_key), row.weight)
    return computed_weights, external_weights


def _check_external_scores(
    config: Config, recommended_names: list[str], location: str, errors: ErrorCollector
) -> None:
    for name, source in config.external_scores.items():
        prefix = f"{location}: external_scores.{name}"
        if name == RECOMMENDED:
            errors.add(f"{prefix}: this name is reserved. Choose another.")
        if source.dev_scores and not config.data.dev_trials:
            errors.add(f"{prefix}.dev_scores needs data.dev_trials, for their labels. Add them.")
        if name in recommended_names and config.data.dev_trials and not source.dev_scores:
            errors.add(
                f"{prefix}.dev_scores is missing, but the recommended system includes {name}, and "
                "is fused and calibrated on data.dev_trials. Add the scores of those trials, or "
                "name other rows under `recommended`."
            )


def _check_table_names(names: list[str], location: str, errors: ErrorCollector) -> None:
    for name in names:
        if f"{name}.groups" in names:
            errors.add(
                f"{location}: tables.{name}.groups: this name is reserved for the groups of the "
                f"table {name}. Choose another."
            )
