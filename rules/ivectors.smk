from ivecta.planning.records.ivectors import (
    AccumulateExtractor,
    AccumulateUbm,
    CollectStatistics,
    ExtractFeatures,
    ExtractIvectors,
    ImportFeatures,
    TrainExtractor,
    TrainUbm,
    UpdateExtractor,
    UpdateUbm,
)


use rule job as extract_features with:
    """Compute one shard's features, with its augmented segments."""
    input:
        manifest=ancient("work/manifests/{shard}.h5"),
        front_end=ancient(plan.get_files(ExtractFeatures, "front_end")),
        audio=plan.get_shared_audio(ExtractFeatures, rules.prepare_audio.output[0]),
        sounds=ancient(plan.get_files(ExtractFeatures, "sounds")),
    output:
        "work/{front_end}/features/{shard}.{augment}.h5",
    log:
        "work/logs/extract_features/{front_end}/{shard}.{augment}.log",
    wildcard_constraints:
        front_end=f"(?!feats-){KEY_PATTERN}",
    priority: plan.prioritise_longest(ExtractFeatures, level=1)
    params:
        job=plan.get_params(ExtractFeatures),


use rule job as import_features with:
    """Read one shard's features from Kaldi's archives."""
    input:
        manifest=ancient("work/manifests/{shard}.h5"),
    output:
        "work/{front_end}/features/{shard}.{augment}.h5",
    log:
        "work/logs/import_features/{front_end}/{shard}.{augment}.log",
    wildcard_constraints:
        front_end="feats-[0-9a-f]+",
    params:
        job=plan.get_params(ImportFeatures),


use rule job as train_ubm with:
    """Grow the UBM and refine it by EM, with a checkpoint after each iteration."""
    input:
        features=plan.get_files(TrainUbm, "features"),
    output:
        "work/{front_end}/{ubm}/ubm.h5",
    log:
        "work/logs/train_ubm/{front_end}/{ubm}.log",
    wildcard_constraints:
        ubm=r"ubm\d+-[0-9a-f]+",
    params:
        job=plan.get_params(TrainUbm),


use rule job as collect_statistics with:
    """Compute the Baum-Welch statistics of one shard's utterances."""
    input:
        features="work/{front_end}/features/{shard}.{augment}.h5",
        ubm="work/{front_end}/{ubm}/ubm.h5",
    output:
        "work/{front_end}/{ubm}/{statistics}/{shard}.{augment}.h5",
    log:
        "work/logs/collect_statistics/{front_end}/{ubm}/{statistics}/{shard}.{augment}.log",
    params:
        job=plan.get_params(CollectStatistics),


use rule job as train_extractor with:
    """Learn the total variability matrix T, with a checkpoint after each exact iteration."""
    input:
        statistics=plan.get_files(TrainExtractor, "statistics"),
    output:
        "work/{front_end}/{ubm}/{statistics}/{extractor}/extractor.h5",
    log:
        "work/logs/train_extractor/{front_end}/{ubm}/{statistics}/{extractor}.log",
    wildcard_constraints:
        extractor=r"rank\d+-[0-9a-f]+",
    params:
        job=plan.get_params(TrainExtractor),


use rule job as extract_ivectors with:
    """Turn one shard's statistics into i-vectors."""
    input:
        statistics="work/{front_end}/{ubm}/{statistics}/{shard}.{augment}.h5",
        extractor="work/{front_end}/{ubm}/{statistics}/{extractor}/extractor.h5",
    output:
        "work/{front_end}/{ubm}/{statistics}/{extractor}/vectors/{shard}.{augment}.h5",
    log:
        "work/logs/extract_ivectors/{front_end}/{ubm}/{statistics}/{extractor}/{shard}.{augment}.log",
    params:
        job=plan.get_params(ExtractIvectors),


# On a large corpus the two training rules only initialise EM, and each iteration is a round of jobs.
use rule job as accumulate_ubm with:
    """Run the UBM's E-step on some shards."""
    input:
        ubm="work/{front_end}/{ubm}/ubm.h5",
        features=plan.get_files(AccumulateUbm, "features"),
    output:
        temp("work/{front_end}/{ubm}/sums/{part}.h5"),
    log:
        "work/logs/accumulate_ubm/{front_end}/{ubm}/{part}.log",
    params:
        job=plan.get_params(AccumulateUbm),


use rule job as update_ubm with:
    """Add up a round's sums, and run the M-step."""
    input:
        previous=plan.get_files(UpdateUbm, "previous"),
        sums=plan.get_files(UpdateUbm, "sums"),
    output:
        "work/{front_end}/{ubm}/ubm.h5",
    log:
        "work/logs/update_ubm/{front_end}/{ubm}.log",
    wildcard_constraints:
        ubm=r"ubm\d+\.round\d+-[0-9a-f]+",
    localrule: plan.should_run_locally(UpdateUbm)
    params:
        job=plan.get_params(UpdateUbm),


use rule job as accumulate_extractor with:
    """Run T's E-step on some shards."""
    input:
        extractor="work/{front_end}/{ubm}/{statistics}/{extractor}/extractor.h5",
        statistics=plan.get_files(AccumulateExtractor, "statistics"),
    output:
        temp("work/{front_end}/{ubm}/{statistics}/{extractor}/sums/{part}.h5"),
    log:
        "work/logs/accumulate_extractor/{front_end}/{ubm}/{statistics}/{extractor}/{part}.log",
    params:
        job=plan.get_params(AccumulateExtractor),


use rule job as update_extractor with:
    """Add up a round's sums, and run the M-step."""
    input:
        previous=plan.get_files(UpdateExtractor, "previous"),
        sums=plan.get_files(UpdateExtractor, "sums"),
    output:
        "work/{front_end}/{ubm}/{statistics}/{extractor}/extractor.h5",
    log:
        "work/logs/update_extractor/{front_end}/{ubm}/{statistics}/{extractor}.log",
    wildcard_constraints:
        extractor=r"rank\d+\.round\d+-[0-9a-f]+",
    localrule: plan.should_run_locally(UpdateExtractor)
    params:
        job=plan.get_params(UpdateExtractor),
