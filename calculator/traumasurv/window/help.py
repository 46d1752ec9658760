"""The Help and About pages."""

from html import escape

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QTextBrowser, QVBoxLayout, QWidget

from traumasurv import INTENDED_USE, __version__
from traumasurv.clinical.grade_examples import GRADE_EXAMPLES_CAVEAT, get_grade_examples
from traumasurv.clinical.screening import FIELDS, REGIONS
from traumasurv.model.registry import POPULATIONS
from traumasurv.window.dialogs import WINDOW_TITLE
from traumasurv.window.session import Session

SHORTCUT_HELP = {
    "Tab or Enter": "Next test",
    "A digit or first letter": "Pick a choice; the same letter again picks the next that starts with it",
    "N, then T": "GCS part not testable",
    "Delete": "Make the value unknown",
    "Ctrl+0": "No other injuries: set the remaining regions to none",
    "Ctrl+Z, Ctrl+Y": "Undo, redo",
    "Ctrl+N, Ctrl+R": "New patient, random patient",
    "Ctrl+E, Ctrl+P": "Export a PDF, print",
    "Ctrl+Shift+C": "Copy a text summary",
}
HELP_TOPICS = {
    "Unknown is not normal": "Leave blank what you do not know. The interval widens to take in what the "
    "blank could change, and the result is provisional until every body region is graded.",
    "Pick your population": "Deaths from like injuries differ about threefold between the shipped "
    f"populations ({'; '.join(POPULATIONS.values())}). Each is shown until you pick one under Model.",
    "Reading the density": "The model cannot know this patient's chance of survival exactly. The taller "
    "a bar, the likelier that value, and the shaded band is the interval. Drag the dashed line to see how "
    "sure the model is about either side of it. A density zooms in near 0 or 100%, so compare populations "
    "on the scale beneath.",
    "Without an AIS coder": "Open a region's list for examples of each grade, or paste AIS or ICD-10 "
    "codes under the table. Where the parts are unknown, give a GCS total or an ISS there.",
    "Privacy": "A patient's values reach the disk only in files that you save or export. The program "
    "opens no network connection.",
}


def show_help(parent: QWidget) -> None:
    """Show the keyboard shortcuts and help topics in a dialog owned by `parent`."""
    rows = "".join(_format_row(keys, description) for keys, description in SHORTCUT_HELP.items())
    topics = "".join(f"<h3>{title}</h3><p>{text}</p>" for title, text in HELP_TOPICS.items())
    _show_help_dialog(parent, "How to use it", f"<h3>Keys</h3><table cellpadding=3>{rows}</table>{topics}")


def show_grading_help(parent: QWidget) -> None:
    """Show examples of each AIS grade by region in a dialog owned by `parent`."""
    html = f"<p><b>{GRADE_EXAMPLES_CAVEAT}.</b> Give each region the grade of its worst injury.</p>"
    for region in (FIELDS[name] for name in REGIONS):
        rows = "".join(
            _format_row(region.describe_value(grade), get_grade_examples(region.name, grade))
            for grade in range(1, 7)
        )
        html += f"<h3>{region.label}</h3><p>{region.definition}</p><table cellpadding=2>{rows}</table>"
    _show_help_dialog(parent, "Grading injuries", html)


def show_about(parent: QWidget, session: Session) -> None:
    """Show the version, the licence and the data credits of the models in `session`."""
    models = (*session.shipped_models.values(), *session.models)
    credits = dict.fromkeys(model.card.credit for model in models)
    html = (
        f"<h2>{WINDOW_TITLE} {__version__}</h2><p>{INTENDED_USE}</p>"
        "<p>Bayesian decision trees for trauma survival, after Schetinin, Jakaite and colleagues (2013). "
        "MIT licence. It uses Qt through PySide6, under the LGPL.</p><h3>Data</h3>"
    )
    _show_help_dialog(parent, "About", html + "".join(f"<p>{escape(credit)}</p>" for credit in credits))


def _format_row(term: str, description: str) -> str:
    return f"<tr><td><b>{term}</b></td><td>{description}</td></tr>"


def _show_help_dialog(parent: QWidget, title: str, html: str) -> None:
    dialog = QDialog(parent)
    dialog.setWindowTitle(title)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    browser = QTextBrowser()
    browser.setAccessibleName(title)
    browser.document().setDocumentMargin(14)
    browser.setHtml(html)
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
    buttons.rejected.connect(dialog.reject)
    layout = QVBoxLayout(dialog)
    layout.addWidget(browser)
    layout.addWidget(buttons)
    dialog.resize(680, 600)
    dialog.show()
