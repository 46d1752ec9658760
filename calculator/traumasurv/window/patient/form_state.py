"""The text of the patient form, its parsed values and its undo stack."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QUndoCommand, QUndoStack

from traumasurv.clinical.inputs import CustomPredictor
from traumasurv.clinical.parsing import grade_code_text
from traumasurv.clinical.patients import Patient
from traumasurv.clinical.screening import (
    BUILTIN_FIELDS,
    GCS_PARTS,
    GRADE_CDF_FIELDS,
    REGIONS,
    RTS_CODE_FIELDS,
    Field,
)
from traumasurv.clinical.totals import TOTAL_COMPONENTS
from traumasurv.errors import InputError
from traumasurv.reports.patient import PatientDetails
from traumasurv.window.jobs import describe_exception

DETAIL_KEYS = tuple(field.name for field in fields(PatientDetails))
REPORT_ONLY_KEYS = {"reference", "author", "note"}  # details that do not affect the result
# The fields from which each recorded score is computed.
SCORE_COMPONENTS = TOTAL_COMPONENTS | {"niss": REGIONS, "rts": (*RTS_CODE_FIELDS, *GCS_PARTS)}
EDITABLE_TOTALS = ("gcs_total", "iss")  # the totals that have an editor on the form
CUSTOM_KEY_PREFIX = "+"  # keeps custom input names, which are arbitrary, apart from built-in keys
EDITED_SUFFIX = ", since edited"


class PatientFormState(QObject):
    """The text of each field and detail. Empty text is a missing value; invalid text is kept as typed."""

    values_changed = Signal()
    details_changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.texts = dict.fromkeys((*BUILTIN_FIELDS, *DETAIL_KEYS), "")
        self.fields: dict[str, Field] = dict(BUILTIN_FIELDS)  # the active fields, by key in `texts`
        self.patient: Patient = {}  # the valid parsed values
        self.errors: dict[str, str] = {}  # error message by key in `texts`
        self._graded_codes = grade_code_text("")  # from the text of the codes; empty if that is invalid
        self.undo_stack = QUndoStack(self)

    @property
    def details(self) -> PatientDetails:
        return PatientDetails(*(self.texts[name] for name in DETAIL_KEYS))

    @property
    def nonempty_texts(self) -> dict[str, str]:
        return {key: text for key, text in self.texts.items() if text.strip()}

    @property
    def custom_texts(self) -> dict[str, str]:
        """The text of each custom input by name, including inputs that the selected models do not use."""
        texts = self.nonempty_texts
        return {key[1:]: text for key, text in texts.items() if key.startswith(CUSTOM_KEY_PREFIX)}

    @property
    def estimated_regions(self) -> list[str]:
        """The regions whose grades come from ICD-10 codes."""
        return [region for region, cdf_field in GRADE_CDF_FIELDS.items() if self.texts[cdf_field.name]]

    @property
    def _coded_regions(self) -> dict[str, str]:
        """The regions filled from injury codes, each mapped to the text that it had before."""
        pairs = (pair.partition("=") for pair in self.texts["coded_regions"].split())
        return {region: text for region, _, text in pairs if region in REGIONS}

    def set_inputs(self, inputs: Mapping[str, Field]) -> None:
        """Set the active fields to the built-in ones plus the custom ones in `inputs`, and reparse."""
        self.fields = BUILTIN_FIELDS | {
            CUSTOM_KEY_PREFIX + name: field for name, field in inputs.items() if name not in BUILTIN_FIELDS
        }
        self._register_keys(self.fields)
        self._parse_texts()

    def set_text(self, key: str, text: str) -> None:
        """Set the `text` of the field or detail `key`. Consecutive typing in a field is one undo step."""
        if text != self.texts[key] or key in self.estimated_regions:
            changes = {key: text}
            self._push_command(changes if key in DETAIL_KEYS else self._add_dependent_changes(changes), key)

    def set_injury_codes(self, codes: str) -> None:
        """Grade the regions from the text `codes`. A region that loses its code reverts to its old text."""
        try:
            graded = grade_code_text(codes)
        except InputError:
            self._push_command({"codes": codes}, "codes")
            return
        manual_texts = {region: self.texts[region] for region in REGIONS} | self._coded_regions
        manual_grades = {region: float(text) for region, text in manual_texts.items() if text.isdecimal()}
        values = graded.select_worse_grades(manual_grades)
        texts = self._coded_regions | {
            name: BUILTIN_FIELDS[name].format_value(value) for name, value in values.items()
        }
        coded = _serialize_coded_regions({name: manual_texts[name] for name in REGIONS if name in values})
        changes = self._add_dependent_changes(texts) | {"codes": codes, "coded_regions": coded}
        self._push_command(changes, "codes")

    def mark_no_other_injuries(self) -> None:
        """Set every blank region to 0, unless the codes give it an injury of unknown severity."""
        uninjured = self._graded_codes.list_uninjured_regions(self.patient)
        if changes := {region: "0" for region in uninjured if not self.texts[region].strip()}:
            self._push_command(self._add_dependent_changes(changes))

    def replace_patient(
        self, patient: Patient, details: PatientDetails, custom_texts: Mapping[str, str] | None = None
    ) -> None:
        """Replace all texts with `patient` and `details` in one undo step.

        `custom_texts` maps custom input names to text, whether or not the selected models use them.
        """
        texts = {
            key: field.format_value(patient[field.name])
            for key, field in self.fields.items()
            if field.name in patient
        }
        texts |= {CUSTOM_KEY_PREFIX + name: text for name, text in (custom_texts or {}).items()}
        self._register_keys(texts)
        self._push_command(dict.fromkeys(self.texts, "") | texts | asdict(details))

    def apply_changes(self, changes: Mapping[str, str]) -> None:
        """Apply `changes` (key: text) and emit the change signals, without adding an undo step."""
        self.texts.update(changes)
        if changes.keys() - REPORT_ONLY_KEYS:
            self._parse_texts()
            self.values_changed.emit()
        if changes.keys() & set(DETAIL_KEYS):
            self.details_changed.emit()

    def _register_keys(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.texts.setdefault(key, "")

    def _add_dependent_changes(self, changes: dict[str, str]) -> dict[str, str]:
        """Extend `changes` to clear stale totals, grade estimates, and the level of an uninjured spine."""
        stale_keys = [total for total in SCORE_COMPONENTS if self._is_total_stale(total, changes)]
        if changes.get("spine_level", self.texts["spine_level"]) != self.texts["spine_level"]:
            stale_keys.append("iss")
        if changes.get("spine") in ("", "0"):
            stale_keys.append("spine_level")
        stale_keys += [cdf_field.name for region, cdf_field in GRADE_CDF_FIELDS.items() if region in changes]
        coded = {region: text for region, text in self._coded_regions.items() if region not in changes}
        if source := self.texts["source"].removesuffix(EDITED_SUFFIX):
            source += EDITED_SUFFIX
        details = {"coded_regions": _serialize_coded_regions(coded), "source": source}
        return dict.fromkeys(stale_keys, "") | changes | details

    def _is_total_stale(self, total: str, changes: Mapping[str, str]) -> bool:
        """Return whether `changes` invalidates the recorded `total`.

        An editable total stays valid while only missing components are filled in and some remain missing.
        """
        components, texts = SCORE_COMPONENTS[total], self.texts
        changed = [key for key in components if changes.get(key, texts[key]) != texts[key]]
        if not changed or total not in EDITABLE_TOTALS:
            return bool(changed)
        return any(texts[key] for key in changed) or all(texts[key] or key in changed for key in components)

    def _push_command(self, changes: Mapping[str, str], field_key: str = "") -> None:
        if new_texts := {key: text for key, text in changes.items() if text != self.texts[key]}:
            self.undo_stack.push(_FormEditCommand(self, new_texts, field_key))

    def _parse_texts(self) -> None:
        patient, self.errors = {}, {}
        for key, field in self.fields.items():
            try:
                if not math.isnan(value := field.parse_value(self.texts[key])):
                    patient[field.name] = value
                elif isinstance(field, CustomPredictor) and (text := self.texts[key].strip()):
                    self.errors[key] = (
                        f"{field.label} cannot be '{text}', the registry's code for unknown. Leave it empty."
                    )
            except InputError as error:
                self.errors[key] = describe_exception(error)
        try:
            self._graded_codes = grade_code_text(self.texts["codes"])
        except InputError as error:
            self._graded_codes = grade_code_text("")
            self.errors["codes"] = describe_exception(error)
        self.patient = {**patient, **self._graded_codes.select_iss(patient)}


def _serialize_coded_regions(coded: Mapping[str, str]) -> str:
    return " ".join(f"{region}={text}" for region, text in coded.items())


class _FormEditCommand(QUndoCommand):
    def __init__(self, form_state: PatientFormState, new_texts: dict[str, str], field_key: str) -> None:
        super().__init__()
        self.form_state, self.new_texts, self.field_key = form_state, new_texts, field_key
        self.old_texts = {key: form_state.texts[key] for key in new_texts}

    def id(self) -> int:
        """Return the merge id: edits of one free-text field merge, and any other edit is its own step."""
        field = self.form_state.fields.get(self.field_key)
        is_free_text = self.field_key in DETAIL_KEYS or (field is not None and not field.value_labels)
        return list(self.form_state.texts).index(self.field_key) if is_free_text else -1

    def mergeWith(self, other: QUndoCommand) -> bool:
        assert isinstance(other, _FormEditCommand)
        self.old_texts, self.new_texts = other.old_texts | self.old_texts, self.new_texts | other.new_texts
        return True

    def redo(self) -> None:
        self.form_state.apply_changes(self.new_texts)

    def undo(self) -> None:
        self.form_state.apply_changes(self.old_texts)
