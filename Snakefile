from snakemake.utils import min_version

from ivecta.runtime import open_plan
from ivecta.utils.paths import KEY_PATTERN

min_version("9.27")

# Reads and checks the config and the data. Every wildcard under work/ is a key, such as
# ubm256-3f9a1c07be52: a label, and a hash of all that the file depends on. For each job the plan
# has a record (ivecta/planning/records/) with its settings and the shards that it gathers.
plan = open_plan(workflow, config, checkpoints)


rule all:
    input:
        plan.get_targets,
    localrule: True


rule features:
    """Stop after the features of every i-vector embedding."""
    input:
        plan.get_stage_files("features"),
    localrule: True


rule statistics:
    """Stop after the UBMs and the Baum-Welch statistics."""
    input:
        plan.get_stage_files("statistics"),
    localrule: True


rule vectors:
    """Stop after the vectors of every embedding."""
    input:
        plan.get_stage_files("vectors"),
    localrule: True


rule scores:
    """Write the scores of every system."""
    input:
        plan.get_stage_files("scores"),
    localrule: True


include: "rules/common.smk"
include: "rules/corpora.smk"
include: "rules/embeddings.smk"
include: "rules/ivectors.smk"
include: "rules/backends.smk"
include: "rules/systems.smk"
include: "rules/recommendation.smk"
include: "rules/results.smk"
include: "rules/comparisons.smk"


onstart:
    plan.start_run()


onsuccess:
    plan.finish_run(succeeded=True)


onerror:
    plan.finish_run(succeeded=False)
