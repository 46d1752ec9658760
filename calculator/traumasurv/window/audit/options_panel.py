"""The option controls of the audit dialog."""

from contextlib import suppress
from datetime import date
from typing import Literal

from pydantic import ValidationError
from PySide6.QtCore import QObject, QSignalBlocker, Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QGridLayout, QLabel, QSpinBox, QWidget

from traumasurv.cohorts.cohort import Cohort
from traumasurv.cohorts.mapping import ColumnMapping
from traumasurv.errors import InputError
from traumasurv.evaluation.audit.data import TRISS_BENCHMARK, Benchmark
from traumasurv.evaluation.audit.funnel import list_funnel_columns
from traumasurv.evaluation.audit.scope import AuditOptions, RowSelection, find_date_range, find_last_period
from traumasurv.formatting import format_count
from traumasurv.model.survival import SurvivalModel
from traumasurv.review.database import CUSTOM_BENCHMARK, AuditDefaults, ReviewSettings
from traumasurv.window.audit.date_edit import DateLineEdit
from traumasurv.window.session import Session
from traumasurv.workflows.audit import PeriodUnit, resolve_audit_defaults

DateRange = tuple[date | None, date | None]
PERIOD_WHOLE_FILE = "The whole file"
PERIOD_LAST_QUARTER = "Last quarter"
PERIOD_LAST_YEAR = "Last year"
PERIOD_CUSTOM = "Other dates"
_PERIOD_UNITS: dict[str, PeriodUnit] = {PERIOD_LAST_QUARTER: "quarter", PERIOD_LAST_YEAR: "year"}
_MAX_FILTER_NAME_LENGTH = 60  # characters


class PeriodSelector(QObject):
    """Selects the audit period within `cohort`, from a preset or from typed dates."""

    period_changed = Signal()

    def __init__(self, cohort: Cohort, parent: QObject) -> None:
        super().__init__(parent)
        self.preset_combo = QComboBox()
        self.first_day_edit, self.last_day_edit = DateLineEdit(), DateLineEdit()
        self._date_edits = (self.first_day_edit, self.last_day_edit)
        self._cohort_range = find_date_range(cohort)
        self._presets: dict[str, DateRange] = {PERIOD_WHOLE_FILE: self._cohort_range or (None, None)}
        for name, unit in _PERIOD_UNITS.items():
            with suppress(InputError):
                self._presets[name] = find_last_period(cohort, unit, date.today())
        self.preset_combo.addItems([*self._presets, PERIOD_CUSTOM] if self._cohort_range else ["No dates"])
        self._apply_preset(PERIOD_WHOLE_FILE)
        self.preset_combo.currentTextChanged.connect(self._apply_preset)
        for editor in self._date_edits:
            editor.textEdited.connect(lambda _, editor=editor: self._on_text_edited(editor))
            editor.editingFinished.connect(self._commit_edit)
        for widget in (self.preset_combo, *self._date_edits):
            widget.setEnabled(self.has_dates)

    @property
    def has_dates(self) -> bool:
        return self._cohort_range is not None

    @property
    def date_range(self) -> DateRange:
        """The period. Dates that span the whole cohort give (None, None), so that undated rows are kept."""
        first, last = self.first_day_edit.parsed_date, self.last_day_edit.parsed_date
        if self.preset_combo.currentText() in _PERIOD_UNITS or not self._cohort_range:
            return first, last
        earliest, latest = self._cohort_range
        covers_cohort = (first or date.min) <= earliest and latest <= (last or date.max)
        return (None, None) if covers_cohort else (first, last)

    @property
    def preset_unit(self) -> Literal["quarter", "year", ""]:
        return _PERIOD_UNITS.get(self.preset_combo.currentText(), "")

    @property
    def custom_texts(self) -> tuple[str, str] | None:
        is_custom = self.preset_combo.currentText() == PERIOD_CUSTOM
        return (self.first_day_edit.text(), self.last_day_edit.text()) if is_custom else None

    def restore_period(self, unit: PeriodUnit | None, custom_texts: tuple[str, str] | None) -> None:
        """Restore the typed dates `custom_texts`, or else the preset for `unit`, or else the whole file."""
        presets = (name for name in self._presets if _PERIOD_UNITS.get(name) == unit)
        self.preset_combo.setCurrentText(PERIOD_CUSTOM if custom_texts else next(presets, PERIOD_WHOLE_FILE))
        for editor, text in zip(self._date_edits, custom_texts or (), strict=False):
            editor.setText(text)

    def _apply_preset(self, name: str) -> None:
        if name in self._presets:
            for editor, day in zip(self._date_edits, self._presets[name], strict=True):
                editor.setText(str(day or ""))
            self.period_changed.emit()

    def _on_text_edited(self, editor: DateLineEdit) -> None:
        self.preset_combo.setCurrentText(PERIOD_CUSTOM)
        if editor.is_complete:
            self._commit_edit()

    def _commit_edit(self) -> None:
        """Emit `period_changed` once per edit, by clearing the editor's modified flag."""
        if edited := [editor for editor in self._date_edits if editor.isModified()]:
            edited[0].setModified(False)
            self.period_changed.emit()


class AuditOptionsPanel(QWidget):
    """The audit options. A benchmark is preselected only if the user chose it here or in the main window."""

    options_changed = Signal()

    def __init__(self, session: Session, cohort: Cohort, selection: RowSelection | None) -> None:
        super().__init__()
        self._session, self._cohort, self._selection = session, cohort, selection
        self._benchmarks: list[tuple[str, Benchmark]] = []  # (`AuditDefaults.benchmark` name, benchmark)
        self.benchmark_combo = QComboBox(placeholderText="Choose a population")
        self.period_selector = PeriodSelector(cohort, self)
        self.against_earlier_checkbox = QCheckBox("Compare with our own ear&lier patients")
        self.against_earlier_checkbox.setToolTip(
            "Adapt the model on the rows before the period, and compare with that."
        )
        self.against_earlier_checkbox.setEnabled(self.period_selector.has_dates)
        self.filter_checkbox = self._create_filter_checkbox(selection)
        self.funnel_combo = QComboBox()
        self.funnel_combo.addItems(["Nothing", *list_funnel_columns(cohort)])
        self.threshold_spinbox = QSpinBox(minimum=1, maximum=99, value=50, singleStep=5, suffix="%")
        self.threshold_spinbox.setKeyboardTracking(False)
        self.threshold_spinbox.setToolTip(
            "A death above this probability of survival is unexpected, as is a survivor below."
        )
        for combo in (self.benchmark_combo, self.funnel_combo):
            combo.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            combo.setMinimumContentsLength(14)
            combo.currentIndexChanged.connect(self.options_changed)
        self.threshold_spinbox.valueChanged.connect(self.options_changed)
        self.period_selector.period_changed.connect(self.options_changed)
        self.filter_checkbox.toggled.connect(self.options_changed)
        self.against_earlier_checkbox.toggled.connect(self._on_against_earlier_toggled)
        self._build_layout()
        self.restore_defaults()

    @property
    def benchmark(self) -> Benchmark | None:
        return self._benchmarks[index][1] if (index := self.benchmark_combo.currentIndex()) >= 0 else None

    @property
    def options(self) -> AuditOptions:
        """The current options. Raises InputError if a date is invalid."""
        return AuditOptions(
            *self.period_selector.date_range,
            funnel=self.funnel_combo.currentText() if self.funnel_combo.currentIndex() else None,
            threshold=self.threshold_spinbox.value() / 100,
            triss_set=self._session.triss_set,
            selection=self._selection if self.filter_checkbox.isChecked() else None,
            against_earlier=self.against_earlier_checkbox.isChecked(),
        )

    @property
    def review_setup(self) -> ReviewSettings:
        """The settings for a review file. Typed dates are omitted: they would be stale by the next export."""
        name, benchmark = self._benchmarks[self.benchmark_combo.currentIndex()]
        options = self.options
        unit = self.period_selector.preset_unit or ("quarter" if options.against_earlier else "")
        funnel = options.funnel or ""
        defaults = AuditDefaults(
            name, unit, options.against_earlier, funnel, options.threshold, options.triss_set
        )
        custom_model = (
            benchmark if name == CUSTOM_BENCHMARK and isinstance(benchmark, SurvivalModel) else None
        )
        mapping = self._session.mapping or ColumnMapping()
        has_injury_file = len(self._session.cohort_paths) > 1
        return ReviewSettings("", mapping, defaults, custom_model, has_injury_file)

    def has_selection(self, selection: RowSelection | None) -> bool:
        """Return whether `selection` has the same name as the row filter that the panel was created with."""
        return (selection and selection.name) == (self._selection and self._selection.name)

    def save_defaults(self) -> None:
        """Save the options for the next audit. Raises InputError if the review file cannot be written."""
        session, review_settings = self._session, self.review_setup
        session.custom_period = self.period_selector.custom_texts
        if not (review := session.review):
            session.settings.setValue("audit", review_settings.audit_defaults.to_json())
            session.settings.setValue("audit_beside", session.model_choice)
        elif review_settings.model and review_settings.model is not review.settings.model:
            review.update_settings(audit_defaults=review_settings.audit_defaults, model=review_settings.model)
        elif review_settings.audit_defaults != review.settings.audit_defaults:
            review.update_settings(audit_defaults=review_settings.audit_defaults)

    def restore_defaults(self) -> None:
        """Restore the review's options, or else the last audit's, without emitting `options_changed`."""
        session, defaults = self._session, AuditDefaults()
        with suppress(ValidationError):
            defaults = AuditDefaults.from_json(str(session.settings.value("audit")))
        if session.review:
            defaults = session.review.settings.audit_defaults
        options, last = resolve_audit_defaults(defaults, self._cohort)
        with QSignalBlocker(self):
            self._populate_benchmarks(defaults)
            self.period_selector.restore_period(last, session.custom_period)
            against_earlier = options.against_earlier and self.period_selector.has_dates
            self.against_earlier_checkbox.setChecked(against_earlier)
            self.funnel_combo.setCurrentIndex(
                self.funnel_combo.findText(options.funnel) if options.funnel else 0
            )
            self.threshold_spinbox.setValue(round(100 * options.threshold))

    def _populate_benchmarks(self, defaults: AuditDefaults) -> None:
        """List the benchmarks and select that of `defaults`.

        Without a review, a model selected in the main window since the last audit takes precedence.
        """
        session, review = self._session, self._session.review
        models = {model.checksum: (name, model) for name, model in session.shipped_models.items()}
        for model in filter(None, [review.settings.model if review else None, *session.models]):
            models.setdefault(model.checksum, (CUSTOM_BENCHMARK, model))
        self._benchmarks = [*models.values(), (TRISS_BENCHMARK, TRISS_BENCHMARK)]
        self.benchmark_combo.clear()
        self.benchmark_combo.addItems([f"{m.card.population} ({m.card.name})" for _, m in models.values()])
        self.benchmark_combo.addItem("TRISS alone")
        names = [name for name, _ in self._benchmarks]
        is_same_model = session.settings.value("audit_beside") == session.model_choice
        if defaults.benchmark in names and (review or is_same_model):
            index = names.index(defaults.benchmark)
        else:
            index = list(models).index(session.model.checksum) if session.model else -1
        self.benchmark_combo.setCurrentIndex(index)

    def _create_filter_checkbox(self, selection: RowSelection | None) -> QCheckBox:
        """Create the checkbox for `selection`. An outcome filter is for browsing, so it starts unchecked."""
        checkbox = QCheckBox(self)
        checkbox.setVisible(selection is not None)
        if selection:
            checkbox.setChecked(not selection.by_outcome)
            name = selection.name[:_MAX_FILTER_NAME_LENGTH].replace("&", "&&")
            row_count = int(selection.row_mask.sum())
            checkbox.setText(f"&Only the {format_count(row_count, 'row')} that the filter shows ({name})")
        return checkbox

    def _on_against_earlier_toggled(self, is_checked: bool) -> None:
        if is_checked and self.period_selector.preset_combo.currentText() == PERIOD_WHOLE_FILE:
            self.period_selector.preset_combo.setCurrentText(PERIOD_LAST_QUARTER)
        self.options_changed.emit()

    def _build_layout(self) -> None:
        editors = {
            "Compare &with": self.benchmark_combo,
            "&Period": self.period_selector.preset_combo,
            "Arrived &from": self.period_selector.first_day_edit,
            "&To": self.period_selector.last_day_edit,
            "Compare units &by": self.funnel_combo,
            "&Unexpected at": self.threshold_spinbox,
        }
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setHorizontalSpacing(14)
        grid.setVerticalSpacing(3)
        grid.setColumnStretch(0, 2)
        grid.setColumnStretch(4, 1)
        for column, (text, editor) in enumerate(editors.items()):
            label = QLabel(text)
            label.setBuddy(editor)
            grid.addWidget(label, 0, column)
            grid.addWidget(editor, 1, column)
        grid.addWidget(self.against_earlier_checkbox, 2, 0)
        grid.addWidget(self.filter_checkbox, 2, 1, 1, -1)
