import csv
from dataclasses import replace

import numpy as np

from sed.annotations.events import Event
from sed.api.loading import fetch_detector
from sed.reports.evaluation import write_report
from sed.tasks.detection.evaluation import count_class_events, evaluate_detectors
from sed.training.recipes import load_data_recipe


def test_hits_misses_and_false_alarms_are_counted_by_overlap():
    reference = [[Event(0, 1, "a"), Event(2, 3, "a"), Event(5, 6, "b")], []]
    estimate = [[Event(0.1, 0.2, "a"), Event(0.8, 1.5, "a"), Event(5, 6, "a")], [Event(5, 6, "b")]]
    assert count_class_events(reference, estimate, ["a", "b"], np.array([0.5, 0.25])) == {
        "a": (1, 1, 2),
        "b": (0, 1, 4),
    }


def test_report_leads_with_events_at_the_stored_rules(trained, prepared, tmp_path):
    model = fetch_detector(trained / "own.sed")
    rules = (model.info.rules[0].replace(threshold=1), *model.info.rules[1:])
    models = {"models:/m@champion": replace(model, info=model.info.replace(rules=rules))}
    evaluation = evaluate_detectors(prepared, models, load_data_recipe("default"), ())
    write_report(evaluation, tmp_path, {"models:/m@champion": "7"})

    with (tmp_path / "classes.csv").open() as file:
        bell, *others = csv.DictReader(file)
    assert float(bell["sensitivity"]) > 0.4 and int(bell["hits"]) == 0 < int(bell["misses"])
    assert all(int(row["hits"]) for row in others)
    assert "block: detects no test event of bell at its stored rules." in evaluation.notes
    assert evaluation.summary[3].split() == ["bell", "0", bell["misses"], "0.0"]
    page = (tmp_path / "report.html").read_text()
    assert page.index("<th>Misses</th>") < page.index("BAC1") and "models:/m@champion, version 7" in page
    result = evaluation.results["block"]
    total = sum(counts.false_alarms_per_hour for counts in result.class_counts.values())
    # A class's rate omits the time in which its activity is unclear, so it is slightly higher.
    assert result.metrics["false_alarms_per_hour"] <= total < 1.05 * result.metrics["false_alarms_per_hour"]
    assert result.intervals["bac1"][0] < result.metrics["bac1"] < result.intervals["bac1"][1]
    assert replace(result, intervals={}).format_metric("bac1").endswith("(interval undefined)")
