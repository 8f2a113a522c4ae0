from ivecta.planning.records.corpora import DownloadLibrispeech, SynthesiseDemo


# Checkpoints, because nothing can be planned until the corpus exists.
checkpoint synthesise_demo:
    """Make the synthetic corpus from the seed."""
    output:
        "corpora/demo/utterances.csv",
    log:
        "work/logs/synthesise_demo.log",
    localrule: True
    conda:
        "../envs/ivecta.yaml"
    params:
        job=plan.get_params(SynthesiseDemo),
    shell:
        plan.job_command


checkpoint download_librispeech:
    """Download and verify three parts of LibriSpeech, and draw trials."""
    output:
        "corpora/librispeech/utterances.csv",
    log:
        "work/logs/download_librispeech.log",
    localrule: True
    conda:
        "../envs/ivecta.yaml"
    params:
        job=plan.get_params(DownloadLibrispeech),
    shell:
        plan.job_command
