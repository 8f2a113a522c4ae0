from ivecta.planning.records.comparisons import WriteComparison


use rule job as write_comparison with:
    """Write the trials and every system's scores, for `ivecta diff`."""
    input:
        order=ancient(plan.get_files(WriteComparison, "order")),
        labels=ancient(plan.get_files(WriteComparison, "labels")),
        names=ancient(plan.get_files(WriteComparison, "names")),
        manifests=ancient(plan.get_files(WriteComparison, "manifests")),
        scores=plan.get_files(WriteComparison, "scores"),
        calibrated=plan.get_files(WriteComparison, "calibrated"),
        stamp=plan.get_stamp(WriteComparison),
    output:
        update(plan.locate_result("comparison.h5")),
    log:
        "work/logs/write_comparison.log",
    priority: -1
    localrule: True
    params:
        job=plan.get_params(WriteComparison),
