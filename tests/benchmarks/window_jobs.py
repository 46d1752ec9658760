"""Duration and longest event loop stall of each window action, on a cohort written by commands.py.

python tests/benchmarks/window_jobs.py SIZE DIRECTORY
"""

import json
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import QEventLoop, Qt, QTimer
from window_latency import open_window

from traumasurv.review.database import ReviewDatabase
from traumasurv.window.audit.review_dialog import ReviewDialog
from traumasurv.window.jobs import Job


def time_action(window, action):
    """Return the seconds until `action` and all jobs have finished, and the longest stall as text."""
    loop, timer, ticks, results = QEventLoop(), QTimer(interval=2), [time.perf_counter()], []
    idle_ticks = 0

    def on_tick():
        nonlocal idle_ticks
        ticks.append(time.perf_counter())
        if results and not any(job.is_busy for job in window.findChildren(Job)):
            idle_ticks += 1
        if idle_ticks >= 3:  # the extra ticks include the last repaint
            loop.quit()

    timer.timeout.connect(on_tick)
    timer.start()
    QTimer.singleShot(0, lambda: results.append(action()))
    loop.exec()
    timer.stop()
    return ticks[-1] - ticks[0], f"stall {1000 * np.diff(ticks).max():.0f} ms"


def measure_actions(size, directory):
    with open_window() as window:
        time_action(window, lambda: window.session.select_model("india"))
        views = {}

        def make_show_action(title):
            return lambda: views.update({title: window.show_view(title)})

        def open_audit():
            from traumasurv.window.audit.dialog import AuditDialog

            views["Cohort"].audit_button.click()
            views["Audit"] = window.findChild(AuditDialog)

        def open_review():
            window.session.set_review(
                ReviewDatabase.create(directory / f"{size}.review", views["Audit"].options_panel.review_setup)
            )

        def open_case():
            views["Audit"].review_button.click()
            views["Review"] = views["Audit"].findChild(ReviewDialog)

        def sort_column(column):
            views["Cohort"].browser.header_view.setSortIndicator(column, Qt.SortOrder.DescendingOrder)

        actions = {
            "first show Cohort": make_show_action("Cohort"),
            "open and score": lambda: window.open_cohort(directory / f"{size}.csv"),
            "sort by survival": partial(sort_column, 2),
            "audit": open_audit,
            "open a review file, and audit": open_review,
            "open a case sheet": open_case,
            "record a verdict": lambda: views["Review"].form.fields.selected_checkbox.click(),
            "close the review": lambda: views["Review"].close(),
            "audit PDF": lambda: views["Audit"].export_panel.save_pdf(directory / "out.pdf"),
            "close the audit": lambda: views["Audit"].reject(),
            "first show Model": make_show_action("Model"),
            "validate": lambda: views["Model"].validate_button.click(),
            "list own columns": lambda: views["Model"].tabs.setCurrentWidget(views["Model"].predictors_page),
            "adapt, and test in 3 folds": lambda: views["Model"].adapt_button.click(),
        }
        timings = {name: time_action(window, action) for name, action in actions.items()}
    return {name: timing for name, timing in timings.items() if not name.startswith("close")}


if __name__ == "__main__":
    print(json.dumps(measure_actions(int(sys.argv[1]), Path(sys.argv[2]))))
