from ivecta.planning.records.recommendation import CalibrateScores, SelectSweepPoint


use rule job as calibrate_scores with:
    """Fuse and calibrate a system that has external scores, and so cannot be exported."""
    input:
        order=ancient(plan.get_files(CalibrateScores, "order")),
        development_labels=ancient(plan.get_files(CalibrateScores, "development_labels")),
        selection=plan.get_files(CalibrateScores, "selection"),
        scores=plan.get_files(CalibrateScores, "scores"),
        moments=plan.get_files(CalibrateScores, "moments"),
        voices=plan.get_files(CalibrateScores, "voices"),
        labels=ancient(plan.get_files(CalibrateScores, "labels")),
    output:
        "work/fusions/{calibrated}.h5",
    log:
        "work/logs/calibrate_scores/{calibrated}.log",
    priority: 2
    localrule: plan.should_run_locally(CalibrateScores)
    params:
        job=plan.get_params(CalibrateScores),


use rule job as select_sweep_point with:
    """Select the sweep point whose recommended system has the lowest development EER."""
    input:
        order=ancient(plan.get_files(SelectSweepPoint, "order")),
        development_labels=ancient(plan.get_files(SelectSweepPoint, "development_labels")),
        selection=plan.get_files(SelectSweepPoint, "selection"),
        scores=plan.get_files(SelectSweepPoint, "scores"),
        moments=plan.get_files(SelectSweepPoint, "moments"),
        voices=plan.get_files(SelectSweepPoint, "voices"),
        labels=ancient(plan.get_files(SelectSweepPoint, "labels")),
        calibrated=plan.get_files(SelectSweepPoint, "calibrated"),
    output:
        "work/selected/{calibrated}.h5",
    log:
        "work/logs/select_sweep_point/{calibrated}.log",
    priority: 2
    localrule: plan.should_run_locally(SelectSweepPoint)
    params:
        job=plan.get_params(SelectSweepPoint),
