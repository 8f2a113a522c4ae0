"""Custom costs on the command line, which have the keys of those in a config."""

from ivecta.config.evaluation_sections import CustomCost, build_custom_costs
from ivecta.config.validation import validate_model
from ivecta.errors import InputError
from ivecta.metrics import Cost

EXAMPLE = "name=bank,miss=1,false_alarm=20,prior=0.05"


def parse_cost_options(texts: list[str]) -> dict[str, Cost]:
    """Return the costs that the values of `--cost` define, by name."""
    entries = [validate_model(CustomCost, _parse_settings(text), "--cost: ") for text in texts]
    try:
        return build_custom_costs(entries)
    except ValueError as error:
        raise InputError(f"--cost: {error}.") from None


def _parse_settings(text: str) -> dict[str, str]:
    pairs = [item.partition("=") for item in text.split(",")]
    settings = {key.strip(): value.strip() for key, _, value in pairs}
    if len(settings) < len(pairs) or not all(separator for _, separator, _ in pairs):
        raise InputError(f"--cost is {text!r}. Write each key once, as in {EXAMPLE}")
    return settings
