from ivecta.planning.records.embeddings import DiariseTests, EmbedAudio, ImportVectors, PrepareAudio


use rule job as prepare_audio with:
    """Decode one shard once for several embeddings, degrading it if it is of copies."""
    input:
        manifest=ancient("work/manifests/{shard}.h5"),
    output:
        temp("work/audio/{shard}.{reader_set}.h5"),
    log:
        "work/logs/prepare_audio/{shard}.{reader_set}.log",
    priority: plan.prioritise_longest(PrepareAudio, level=0)
    params:
        job=plan.get_params(PrepareAudio),


use rule job as embed_audio with:
    """Pass one shard through an embedder that needs no training, such as a network."""
    input:
        manifest=ancient("work/manifests/{shard}.h5"),
        embedder=ancient("work/manifests/{embedder}.h5"),
        audio=plan.get_shared_audio(EmbedAudio, rules.prepare_audio.output[0]),
        sounds=ancient(plan.get_files(EmbedAudio, "sounds")),
    output:
        "work/{embedder}/vectors/{shard}.{augment}.h5",
    log:
        "work/logs/embed_audio/{embedder}/{shard}.{augment}.log",
    # Readers of decoded audio go first, so that little of it waits on the disk.
    priority: plan.prioritise_longest(EmbedAudio, level=1)
    params:
        job=plan.get_params(EmbedAudio),


use rule job as import_vectors with:
    """Copy one set's imported vectors into a shard."""
    input:
        manifest=ancient("work/manifests/{shard}.h5"),
        source=ancient("work/manifests/{imported}.h5"),
    output:
        "work/{imported}/vectors/{shard}.plain.h5",
    log:
        "work/logs/import_vectors/{imported}/{shard}.log",
    localrule: plan.should_run_locally(ImportVectors)
    params:
        job=plan.get_params(ImportVectors),


use rule job as diarise_tests with:
    """Find and embed the voices in one shard's test recordings, with one system's embedders."""
    input:
        manifest=ancient("work/manifests/{shard}.h5"),
        embedders=ancient(plan.get_files(DiariseTests, "embedders")),
        ivector_models=plan.get_files(DiariseTests, "ivector_models"),
        backends=plan.get_files(DiariseTests, "backends"),
    output:
        "work/voices/{diariser}/{shard}.h5",
    log:
        "work/logs/diarise_tests/{diariser}/{shard}.log",
    priority: 1
    params:
        job=plan.get_params(DiariseTests),
