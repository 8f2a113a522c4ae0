from ivecta.planning.records.results import (
    ExportSystem,
    WriteLists,
    WriteRatios,
    WriteReport,
    WriteScores,
    WriteTables,
)


# These paths contain no key, so a run touches `stamp` if another config wrote them. `update` keeps
# Snakemake from deleting a file before its job runs, since it may be the user's. The first of these
# jobs moves the earlier results aside, so those that could start early have a low priority.
use rule job as write_scores with:
    """Write one system's scores, in trial order."""
    input:
        order=ancient(plan.get_files(WriteScores, "order")),
        development_labels=ancient(plan.get_files(WriteScores, "development_labels")),
        selection=plan.get_files(WriteScores, "selection"),
        scores=plan.get_files(WriteScores, "scores"),
        moments=plan.get_files(WriteScores, "moments"),
        voices=plan.get_files(WriteScores, "voices"),
        names=ancient(plan.get_files(WriteScores, "names")),
        stamp=plan.get_stamp(WriteScores),
    output:
        update(plan.locate_result("scores/{system}.txt")),
    log:
        "work/logs/write_scores/{system}.log",
    priority: -1
    localrule: True
    params:
        job=plan.get_params(WriteScores),


use rule job as write_ratios with:
    """Write one system's likelihood ratios, in trial order."""
    input:
        names=ancient(plan.get_files(WriteRatios, "names")),
        calibrated=plan.get_files(WriteRatios, "calibrated"),
        stamp=plan.get_stamp(WriteRatios),
    output:
        update(plan.locate_result("ratios/{system}.txt")),
    log:
        "work/logs/write_ratios/{system}.log",
    priority: -1
    localrule: True
    params:
        job=plan.get_params(WriteRatios),


use rule job as write_lists with:
    """Write the split and the trials, where they were drawn from the seed."""
    input:
        manifest=ancient(plan.get_files(WriteLists, "manifest")),
        stamp=plan.get_stamp(WriteLists),
    output:
        [update(file) for file in plan.lists],
    log:
        "work/logs/write_lists.log",
    priority: -1
    localrule: True
    params:
        job=plan.get_params(WriteLists),


use rule job as export_system with:
    """Write the recommended system."""
    input:
        calibrated=plan.get_files(ExportSystem, "calibrated"),
        selection=plan.get_files(ExportSystem, "selection"),
        stamp=plan.get_stamp(ExportSystem),
    output:
        update(plan.locate_result("system.h5")),
    log:
        "work/logs/export_system.log",
    priority: -1
    localrule: True
    params:
        job=plan.get_params(ExportSystem),


use rule job as write_tables with:
    """Write every metric as TSV, and each table as Markdown, LaTeX and TSV."""
    input:
        measures=plan.get_files(WriteTables, "measures"),
        calibrated=plan.get_files(WriteTables, "calibrated"),
        selections=plan.get_files(WriteTables, "selections"),
        errors=plan.get_files(WriteTables, "errors"),
        stamp=plan.get_stamp(WriteTables),
    output:
        [update(report(file, category="Tables")) for file in plan.tables],
    log:
        "work/logs/write_tables.log",
    localrule: True
    params:
        job=plan.get_params(WriteTables),


use rule job as write_report with:
    """Write the report, its figures, and the list of skipped files."""
    input:
        measures=plan.get_files(WriteReport, "measures"),
        calibrated=plan.get_files(WriteReport, "calibrated"),
        selections=plan.get_files(WriteReport, "selections"),
        errors=plan.get_files(WriteReport, "errors"),
        plan_keys=ancient(plan.get_files(WriteReport, "plan_keys")),
        audio_paths=ancient(plan.get_files(WriteReport, "audio_paths")),
        ivector_models=plan.get_files(WriteReport, "ivector_models"),
        stamp=plan.get_stamp(WriteReport),
    output:
        update(report(plan.locate_result("report.html"), category="Report")),
        [update(report(file, category="Figures")) for file in plan.figures],
    log:
        "work/logs/write_report.log",
    priority: 1
    localrule: True
    params:
        job=plan.get_params(WriteReport),
