wildcard_constraints:
    **dict.fromkeys(
        ["shard", "front_end", "ubm", "statistics", "extractor", "part", "diariser"], KEY_PATTERN
    ),
    **dict.fromkeys(["scorer", "models", "enrolment", "trials", "scoring", "cohort"], KEY_PATTERN),
    **dict.fromkeys(
        ["manifest", "moments", "selection", "measure", "calibrated", "errors"], KEY_PATTERN
    ),
    augment=f"plain|{KEY_PATTERN}",
    reader_set="[0-9a-f]+",
    chain=f"none|{KEY_PATTERN}",
    imported="imported-[0-9a-f]+",
    embedder=f"(?!imported-){KEY_PATTERN}",
    # The directory of any kind of embedding: one key, or the four of an i-vector extractor.
    embedding=f"{KEY_PATTERN}(?:/{KEY_PATTERN}/{KEY_PATTERN}/{KEY_PATTERN})?",
    system="(?:[^/]+/)?[^/]+",


rule job:
    """What every rule shares. The command calls the function in ivecta/jobs/ with the rule's name."""
    log:
        "work/logs/job.log",
    conda:
        "../envs/ivecta.yaml"
    threads: plan.get_threads
    resources:
        mem_mb=plan.get_megabytes,
        runtime=plan.get_minutes,
        gpu=plan.get_gpus,
    shell:
        plan.job_command


# A manifest lists a shard's utterances, a shard's models or some trials. Its name is the hash of its
# content, so rules read it as `ancient`: its modification time means nothing.
rule require_manifest:
    """Stand for a manifest in a dry run. A real run's planner writes them before any job."""
    output:
        update("work/manifests/{manifest}.h5"),
    log:
        "work/logs/require_manifest/{manifest}.log",
    localrule: True
    conda:
        "../envs/ivecta.yaml"
    shell:
        "test -s {output:q}"
